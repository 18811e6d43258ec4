"""Whether a version trained to the same weights as the original, and if not, what it seems to have left out."""

from typing import Any

import jax
import numpy as np

from course.project import job
from course.project.measuring import SEED, Measurement, original

# Of how far training moves an array. Another order of the sums gives about 1e-5.
_TOLERANCE = 1e-3
_STEPS = 2 * len(job.LENGTHS)


def _shapes(params: Any) -> Any:
    return jax.tree.map(np.shape, params)


def _moves(params: job.Params) -> job.Params:
    """How far training took each weight from where it began."""
    return jax.tree.map(
        lambda new, old: np.asarray(new, np.float64) - np.asarray(old), params, job.initial_params(SEED)
    )


def _error(got: job.Params, wanted: job.Params) -> float:
    errors = jax.tree.map(lambda a, b: np.linalg.norm(a - b) / np.linalg.norm(b), got, wanted)
    return float(np.max(jax.tree.leaves(errors)))


def difference(version: Measurement) -> str | None:
    """A hint, or None if the result is the same to within rounding."""
    if not isinstance(version.params, dict):
        return "It must return the trained params."
    if _shapes(version.params) != _shapes(original().params):
        return "It returns weights of other shapes or names than it was given. The model must stay as it is."
    got, wanted = _moves(version.params), _moves(original().params)
    error = _error(got, wanted)
    if error <= _TOLERANCE:
        return None
    if not np.isfinite(error):
        return "Some of its weights are NaN or infinite. Lesson 13 shows how to find the line."
    if not any(each.any() for each in jax.tree.leaves(got)):
        return "It returns the weights as they came. Nothing was trained."
    if error > 10:
        return "Its weights are far from those that it was given. Train the params and documents that are passed in."
    return f"Its weights have moved {error:.1%} differently from the original's. {_likely_cause(version, got, wanted)}"


def _likely_cause(version: Measurement, got: job.Params, wanted: job.Params) -> str:
    if skipped := sum(not layer.any() for layer in got["layers"]["up"]):
        return f"{skipped} of the {job.LAYERS} layers were never trained. The model must stay as it is."
    if missed := np.sum(wanted["embed"].any(axis=1) & ~got["embed"].any(axis=1)):
        return f"{missed:,} words of the documents were never trained on. Keep every document, at its full length."
    calls = [each.calls for each in version.programs]
    if len(calls) == 1 and calls[0] not in (1, 2, _STEPS):  # a scan may hold all the steps, or those of one rate
        return f"It takes {calls[0]} steps, and the original takes {_STEPS}."
    return "Check that padding counts for nothing, and that the rates, the documents' order and the dtypes are kept."
