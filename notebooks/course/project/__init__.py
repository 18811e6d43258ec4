"""The closing project: its data, the script to beat, and how a version of that script is measured."""

from course.project.job import documents, initial_params
from course.project.measuring import measure, original
from course.project.table import scoreboard

__all__ = ["documents", "initial_params", "measure", "original", "scoreboard"]
