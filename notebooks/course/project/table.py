"""The figures of several versions of the script, side by side."""

from typing import Any

from course.project.measuring import Measurement, measure, original
from course.project.results import difference

_ROW = "{:10} {:>8} {:>14} {:>10} {:>8}  {}"


def scoreboard(**versions: Any) -> None:
    """Measure each version of `train`, and print its row under the original's. One that is still `...` is left out."""
    print(_ROW.format("", "compiles", "billion FLOPs", "peak", "time", "result"))
    print(_row("original", original(), "").rstrip())
    for name, train in versions.items():
        if train is not ...:
            version = measure(train)
            print(_row(name, version, difference(version) or "the same"))


def _row(name: str, version: Measurement, result: str) -> str:
    flops = "unknown" if version.flops is None else f"{version.flops / 1e9:.1f}"
    peak = f"{version.peak_bytes / 2**20:.1f} MiB"
    return _ROW.format(name, len(version.programs), flops, peak, f"{version.seconds:.1f} s", result)
