"""Judging an answer. Exercise 7.2 is the function `exercise_2` in `exercises/lesson_07.py`."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np


class Mistake(Exception):
    """Its message is a hint that fits the answer."""


def grade(exercise: str, answer: object) -> None:
    """Print whether an answer is right, or a hint. It never raises, so that Run All reaches the end."""
    print(verdict(exercise, answer))


def verdict(exercise: str, answer: object) -> str:
    lesson, number = exercise.split(".")
    checkers = importlib.import_module(f"course.exercises.lesson_{lesson:0>2}")
    return _judged(answer, getattr(checkers, f"exercise_{number}"))


def _judged(answer: object, checker: Callable[[object], None]) -> str:
    if answer is ...:
        return "Replace the ... with your answer, and run the cell again."
    try:
        checker(answer)
    except Mistake as mistake:
        return f"Not yet. {mistake}"
    except Exception as error:
        return f"Not yet. Trying your answer raised {type(error).__name__}: {error}"
    return "Correct."


def require(condition: object, hint: str) -> None:
    if not condition:
        raise Mistake(hint)


def as_function(answer: Any, of: str) -> Callable[..., Any]:
    require(callable(answer), f"Give the function itself, without calling it. It takes {of}.")
    return answer


def as_number(answer: Any) -> float:
    require(not isinstance(answer, str) and np.ndim(answer) == 0, "Give one number, with no unit and no quotes.")
    return float(answer)


def as_name(answer: Any) -> str:
    require(isinstance(answer, str) and answer.strip(), "Give a name, in quotes.")
    return answer.strip().lower()


def agree(got: Any, wanted: Any, tolerance: float = 1e-4) -> bool:
    """In shape and in value, with NaNs equal."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    return got.shape == wanted.shape and np.allclose(got, wanted, tolerance, tolerance, equal_nan=True)


def sample(*shape: int, seed: int = 0) -> Any:
    """Irregular values, so that a wrong formula is not right by luck."""
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(np.float32)
