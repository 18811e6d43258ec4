"""Each stage runs the answer, and asks all that the stages before it ask. No verdict rests on a clock."""

from collections import Counter
from typing import Any

from course.checking import Mistake, as_function, require
from course.project import job
from course.project.measuring import Measurement, measure, original
from course.project.results import difference

_MOST_COMPILES = 3
# Half of what the layers' own products take, at 6 FLOPs for each weight and word, over two rates.
_LEAST_FLOPS = 0.5 * 6 * (job.LAYERS * 2 * job.WIDTH * job.HIDDEN) * 2 * sum(job.LENGTHS)


def _trained(answer: Any) -> Measurement:
    version = measure(as_function(answer, "params and documents"))
    if hint := difference(version):
        raise Mistake(hint)
    require(version.flops is not None, "It has a loop of unknown length, whose FLOPs cannot be counted. Use a scan.")
    require(
        (version.flops or 0) >= _LEAST_FLOPS,
        "Its compiled programs do too little arithmetic to have trained the model. Train it in JAX, in this call.",
    )
    return version


def _require_few_compiles(version: Measurement) -> None:
    jitted = [each for each in version.programs if not each.is_eager]
    counts = Counter(each.name for each in jitted)
    for record in jitted:
        reason = record.reason.split("\n")[0]
        require(
            counts[record.name] == 1 or not reason,
            f"The result is right, but {record.name} compiles {counts[record.name]} times. {reason}",
        )
    require(
        len(version.programs) <= _MOST_COMPILES,
        f"The result is right, but it takes {len(version.programs)} compiles, and {_MOST_COMPILES} are allowed. "
        "An op outside jit compiles too, for each shape. Prepare the data with NumPy, and keep the update in the step.",
    )


def _require_less_work(version: Measurement) -> None:
    flops, before = version.flops or 0, original().flops or 0
    require(
        flops <= before / 2,
        f"It does {flops / 1e9:.1f} billion FLOPs, which is {flops / before:.0%} of the original's. Half is allowed. "
        "Two products in the script are mostly with zeros, and both must go.",
    )


def _require_less_memory(version: Measurement) -> None:
    peak, before = version.peak_bytes, original().peak_bytes
    require(
        peak <= before / 4,
        f"Its peak is {peak / 2**20:.1f} MiB, which is {peak / before:.0%} of the original's. A quarter is allowed. "
        "Ask memory() what is live at the peak, and why it is kept.",
    )


def exercise_1(answer: Any) -> None:
    _require_few_compiles(_trained(answer))


def exercise_2(answer: Any) -> None:
    version = _trained(answer)
    _require_few_compiles(version)
    _require_less_work(version)


def exercise_3(answer: Any) -> None:
    version = _trained(answer)
    _require_few_compiles(version)
    _require_less_work(version)
    _require_less_memory(version)
