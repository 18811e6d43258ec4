"""The checkers of lessons 17 to 20 accept several right answers, and give each wrong one the hint that fits it."""

import contextlib
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from course import project, verdict
from course.project import script
from ipyhlo import hlo
from lessons import LESSONS, read, tagged

RIGHT = "Correct."


def in_scopes(first, tanh, second, function=jnp.tanh):
    def scope(name):
        return jax.named_scope(name) if name else contextlib.nullcontext()

    def two_parts(x, a, b):
        with scope(first):
            x = x @ a
        with scope(tanh):
            x = function(x)
        with scope(second):
            return x @ b

    return two_parts


def specs(gate, up, down):
    return {"gate": gate, "up": up, "down": down}


BY_ROWS, BY_COLUMNS = P("gpus"), P(None, "gpus")
BY_LOGS = "%log = $type log($a)\n%scaled = $type multiply($b, %log)\nexponential(%scaled)"


def rewriting(operands=(0,), text=BY_LOGS, most=None):
    """A pass for the powers that have an abs as one of these operands."""

    def run(module):
        powers = hlo.find(module, "power")
        if operands:
            powers = [each for each in powers if any(each.operands()[at].opcode.name == "kAbs" for at in operands)]
        return hlo.replace(module, powers[:most], text)

    return run


def checks(*texts):
    return "\n".join(f"CHECK: {text}" for text in texts)


def lean_layer(h, w):
    context = jnp.cumsum(h, axis=0) / jnp.arange(1, len(h) + 1)[:, None]
    return h + jax.nn.gelu((h + context) @ w["up"]) @ w["down"], None


def step_of(layer):
    def loss(params, words, tags, mask):
        h, _ = jax.lax.scan(layer, params["embed"][words], params["layers"])
        picked = jnp.take_along_axis(jax.nn.log_softmax(h @ params["head"]), tags[:, None], axis=1)
        return -(mask * picked[:, 0]).sum() / mask.sum()

    def step(params, rate, *document):
        return jax.tree.map(lambda p, g: p - rate * g, params, jax.grad(loss)(params, *document))

    return step


def padded(words, tags, pad=np.pad):
    return [pad(each, (0, 1024 - len(words))) for each in (words, tags, np.ones(len(words), np.float32))]


@functools.cache
def _compiled_step():
    """Once for all the answers that use it, since the checker empties the caches of jit."""
    return jax.jit(step_of(lean_layer)).lower(project.initial_params(), 0.1, *padded(*project.documents()[0])).compile()


def training(step=None, rates=(0.1, 0.05), prepare=padded):
    def train(params, documents):
        for rate in rates:
            for words, tags in documents:
                params = (step or _compiled_step())(params, rate, *prepare(words, tags))
        return params

    return train


def in_one_program(params, documents):
    step = step_of(jax.checkpoint(lean_layer))
    steps = [(np.float32(rate), *padded(*document)) for rate in (0.1, 0.05) for document in documents]
    stacked = [np.stack(column) for column in zip(*steps)]
    return jax.jit(lambda *both: jax.lax.scan(lambda p, each: (step(p, *each), None), *both)[0])(params, stacked)


def without_the_last_layer(params, documents):
    trained = jax.tree.map(np.array, training()(params, documents))
    for name, stack in trained["layers"].items():
        stack[-1] = np.asarray(params["layers"][name])[-1]
    return trained


def with_a_closure(params, documents):
    """A second function that compiles for each rate. It is smaller than a step, to keep the test short."""
    for rate in (0.1, 0.05):
        jax.jit(lambda head, rate=rate: head * rate)(params["head"])
    return training()(params, documents)


ANSWERS = {
    "17.1": [(30, RIGHT), (40, "take turns"), (10, "step alone"), (25, "Only the step"), (0.03, "not in seconds")],
    "17.2": [
        (" Choose ", RIGHT),
        ("expand", "matrix product"),
        ("sort", "is an op"),
        ("predict", "whole program"),
        ("head", "no named scope"),
    ],
    "17.3": [
        (in_scopes("encoder", "encoder", "decoder"), RIGHT),
        (jax.jit(in_scopes("model/encoder", "model/encoder", "model/decoder")), RIGHT),
        (in_scopes("", "", ""), "No op has a name"),
        (in_scopes("decoder", "decoder", "encoder"), "first product"),
        (in_scopes("encoder", "decoder", "decoder"), "The tanh"),
        (in_scopes("encoder", "encoder", ""), "second product"),
        (in_scopes("encoder", "encoder", "encoder/decoder"), "inside the encoder"),
        (in_scopes("encoder", "encoder", "decoder", jnp.sin), "no longer computes"),
    ],
    "18.1": [(18, RIGHT), (5, "weights alone"), (9, "half of it"), (14, "not 80"), (19, "2**30"), (17.7, "Round up")],
    "18.2": [(24_576.0, RIGHT), (3072, "one GPU"), (49_152, "twice"), (8192, "sends less"), (65_536, "sends more")],
    "18.3": [
        (specs(BY_COLUMNS, BY_COLUMNS, BY_ROWS), RIGHT),
        (specs(P(), BY_COLUMNS, BY_ROWS), "all of gate"),
        (specs(BY_ROWS, BY_ROWS, BY_COLUMNS), "partial sums"),
        (specs(BY_COLUMNS, BY_COLUMNS, BY_COLUMNS), "Which part of down"),
        (specs(P(None, None, "gpus"), BY_COLUMNS, BY_ROWS), "its rows and its columns"),
        (BY_ROWS, "Give a dict"),
    ],
    "19.1": [
        (rewriting(), RIGHT),
        (lambda module: module, "No power was replaced"),
        (rewriting(operands=()), "base is negative"),
        (rewriting(operands=(0, 1)), "first operand"),
        (rewriting(text="multiply($a, $b)"), "other numbers"),
        (rewriting(most=1), "is left"),
        (rewriting(text="power($c)"), "has no $c"),
    ],
    "19.2": [
        (checks("all-gather(", "fusion(", "all-gather("), RIGHT),
        (checks("ENTRY", "fusion(", "all-gather("), RIGHT),
        (checks("all-gather("), "also passes without"),
        (checks("all-reduce("), "although the pass has run"),
        (checks(*["all-gather(", "fusion("] * 6), "three layers"),
        ("all-gather", "cannot read"),
    ],
    "20.1": [
        (lambda params, documents: None, "must return"),
        (lambda params, documents: params, "Nothing was trained"),
        (lambda params, documents: project.initial_params(), "that are passed in"),
        (lambda params, documents: project.original().params, "too little arithmetic"),
        (lambda params, documents: params | {"head": np.zeros((32, 16))}, "other shapes"),
        (training(rates=(0.15,)), "takes 5 steps"),
        (training(rates=(0.1, np.nan)), "NaN"),
        (training(prepare=lambda words, tags: padded(words[:700], tags[:700])), "never trained on"),
        (training(prepare=lambda *both: [*padded(*both)[:2], np.ones(1024, np.float32)]), "padding counts"),
        (without_the_last_layer, "1 of the 6 layers"),
        (with_a_closure, "compiles 2 times"),
        (training(prepare=functools.partial(padded, pad=jnp.pad)), "with NumPy"),
    ],
    "20.2": [(training(), RIGHT), (training(jax.jit(step_of(script.layer))), "both must go")],
    "20.3": [(in_one_program, RIGHT), (training(), "A quarter is allowed")],
}


@pytest.mark.parametrize("exercise", ANSWERS)
def test_a_checker_accepts_the_right_answers_and_its_hints_fit_the_wrong(exercise):
    if exercise.startswith("20."):
        _compiled_step()  # or the first answer to use it would be charged for its compile
    said = [(at, wanted, verdict(exercise, answer)) for at, (answer, wanted) in enumerate(ANSWERS[exercise])]
    assert [each for each in said if each[1] not in each[2] or "answer raised" in each[2]] == []


def test_every_exercise_has_its_answers_here():
    cells = [cell for path in LESSONS[16:] for cell in tagged(read(path), "exercise")]
    assert [re.search(r'grade\("([\d.]+)"', cell.source)[1] for cell in cells] == list(ANSWERS)


def test_the_scoreboard_has_a_row_for_each_version_that_is_written(capsys):
    _compiled_step()
    project.scoreboard(lean=training(), idle=lambda params, documents: params, unwritten=...)
    _, original, lean, idle = capsys.readouterr().out.splitlines()
    assert original.split()[:2] == ["original", "6"]
    assert lean.endswith("the same")
    assert idle.endswith("Nothing was trained.")
