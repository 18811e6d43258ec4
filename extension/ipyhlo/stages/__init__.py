"""Run the stages of a compile through the workers, and turn what comes back into steps."""
