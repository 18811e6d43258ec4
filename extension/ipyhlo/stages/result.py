"""Released programs, and the pickles that they stored, name these classes by this module."""

from ipyhlo.steps.result import Failure
from ipyhlo.steps.step import Step

__all__ = ["Failure", "Step"]
