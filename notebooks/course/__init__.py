"""What the lessons share. The exercises' checkers are in `exercises`, out of sight, since they give answers away."""

from course.checking import grade, verdict
from course.extras import have
from course.walking import ops_named

__all__ = ["grade", "have", "ops_named", "verdict"]
