"""What the lessons share: checking an exercise, and asking whether an optional compiler is installed."""

from collections.abc import Callable
from importlib import metadata

_OPTIONAL = {
    "enzyme": ("enzyme-ad", "Enzyme, which `make lab` installs on Linux x86-64 with Python 3.11 to 3.13"),
    "cuda": ("jax-cuda12-plugin", 'the cuda extra: pip install ".[cuda]" in your clone of ipyhlo'),
}


def have(name: str) -> bool:
    package, cure = _OPTIONAL[name]
    found = any(metadata.distributions(name=package))
    if not found:
        print(f"Skipped. This cell needs {cure}.")
    return found


def check(answer: object, is_right: Callable[[], object], hint: str) -> None:
    """Say whether an answer is right. It never raises, so that Run All reaches the end."""
    if answer is ...:
        print("Replace the ... with your answer, and run the cell again.")
        return
    try:
        print("Correct." if is_right() else f"Not yet. {hint}")
    except Exception as error:
        print(f"Not yet: {type(error).__name__}: {error}\n{hint}")
