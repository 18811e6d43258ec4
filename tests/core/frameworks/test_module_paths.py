"""Modules go by the user's own paths in every framework, and naming them changes nothing that is compiled."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

import ipyhlo
import layered
from layered import HIDDEN, LAYERS, WIDTH, X
from programs import flax_nnx

STACKED = ["blocks"]
LISTED, NUMBERED = [f"blocks/{at}" for at in range(LAYERS)], [f"Model/Block_{at}" for at in range(LAYERS)]
MODELS = [
    *((layered.nnx_model, how, LISTED) for how in ("plain", "remat", "jit", "vmap")),
    *((layered.equinox_model, how, LISTED) for how in ("plain", "remat", "jit", "filtered")),
    *((layered.linen_model, how, NUMBERED) for how in ("plain", "remat")),
    (layered.nnx_model, "scan", STACKED),
    (layered.equinox_model, "scan", STACKED),
    (layered.linen_model, "scan", ["Model/blocks"]),
]
each_model = pytest.mark.parametrize(("make", "how", "blocks"), MODELS)


def products(run):
    """The scope and phase of each product, from an estimate, since a tiny op may be missing from a trace."""
    estimate = ipyhlo.code_ir(run.text()).profile()
    return {("/".join(op.scope), op.phase) for op in estimate.ops if "dot" in op.opcode}


def bare(hlo):
    """Without metadata and its tables, and with names numbered in order."""
    body = re.sub(r",? metadata=\{[^{}]*(\"[^\"]*\"[^{}]*)*\}", "", hlo[re.search(r"^(%|ENTRY)", hlo, re.M).start() :])
    numbers = {}
    return re.sub(
        r"%[\w.-]+|[\w.-]+(?=: )", lambda name: f"%{numbers.setdefault(name[0].lstrip('%'), len(numbers))}", body
    )


@each_model
def test_each_layer_has_its_path_in_both_passes(make, how, blocks):
    step, arguments = make(how)
    run = ipyhlo.code_xla(step)(*arguments)
    layers = [f"{block}/{layer}" for block in blocks for layer in ("up", "down")]
    found = products(run)
    assert {(layer, phase) for layer in layers for phase in ("forward", "backward")} <= found
    assert {scope.removeprefix("Model/") for scope, _ in found} == {"head", *(x.removeprefix("Model/") for x in layers)}
    is_recomputed = how in ("remat", "filtered") and jax.__version_info__ >= (0, 11)  # an older XLA merges the two
    assert any(phase == "recomputed" for _, phase in found) == is_recomputed


@pytest.mark.parametrize("how", ["jit", "scan"])
def test_inlining_in_mlir_keeps_each_path_and_phase(how):
    step, arguments = layered.equinox_model(how)
    inlined, plain = (ipyhlo.code_xla(step, optimize=passes)(*arguments) for passes in ("inline", False))
    assert products(inlined) == products(plain)


@each_model
def test_each_layer_holds_its_weights_and_adams_two_moments(make, how, blocks):
    step, arguments = make(how)
    memory = ipyhlo.code_xla(step)(*arguments).memory()
    size = 4 * (WIDTH * HIDDEN + HIDDEN) * LAYERS // len(blocks)
    for block in blocks:
        own = [each for each in memory.buffers if "/".join(each.scope) == f"{block}/up" and each.kind == "argument"]
        assert sum(each.bytes for each in own if each.holds == "parameters") == size
        assert sum(each.bytes for each in own if each.holds == "optimizer state") == 2 * size
    assert [each.name for each in memory.buffers if each.holds == "data"] == ["x"]


def test_keras_layers_go_by_their_names():
    step, arguments = layered.keras_model()
    run = ipyhlo.code_xla(step)(*arguments)
    assert {("block_1/up", "forward"), ("block_1/up", "backward")} <= products(run)
    assert f"{LAYERS} × block" in run.profile().by("module").folded()


@pytest.mark.parametrize("how", ["plain", "remat", "jit", "scan"])
@pytest.mark.parametrize("make", [layered.nnx_model, layered.equinox_model])
def test_paths_do_not_change_what_jit_compiles(make, how):
    step, arguments = make(how)
    plain = step.lower(*arguments).compile()
    plain = getattr(plain, "compiled", plain).as_text()
    step, arguments = make(how)  # with new classes, so that no trace is shared
    ours = ipyhlo.code_xla(step)(*arguments).text()
    assert "up<Linear>" in ours
    assert "up<Linear>" not in plain
    assert bare(ours) == bare(plain)


def test_a_function_that_has_already_run_gets_its_paths_too():
    step, arguments = layered.equinox_model("jit")
    step(*arguments)
    assert ("blocks/2/down", "backward") in products(ipyhlo.code_xla(step)(*arguments))


def test_a_cached_trace_wins_if_tracing_again_gives_another_program():
    model, factor = eqx.nn.Linear(WIDTH, 4, key=jax.random.key(0)), [2.0]
    step = jax.jit(lambda model, x: model(x) * factor[0])
    expected, factor[0] = step(model, X[0]), 3.0
    assert ipyhlo.code_xla(step)(model, X[0]).execute().tolist() == expected.tolist()


def test_the_classes_are_as_they_were_even_if_the_trace_fails():
    nnx = flax_nnx()
    before = vars(nnx.Linear)["__call__"], vars(eqx.nn.Linear)["__call__"]
    with pytest.raises(TypeError):
        ipyhlo.code_xla(lambda model, x: model(x))(nnx.Linear(3, 4, rngs=nnx.Rngs(0)), jnp.ones(5))
    assert (vars(nnx.Linear)["__call__"], vars(eqx.nn.Linear)["__call__"]) == before


def test_two_models_go_by_their_variables():
    def loss(generator, critic, x):
        return critic(generator(x)).sum()  # XLA drops the names of products with a vector

    generator, critic = (eqx.nn.MLP(WIDTH, WIDTH, 64, 1, key=jax.random.key(at)) for at in range(2))
    ops = ipyhlo.code_xla(eqx.filter_jit(loss))(generator, critic, X[0]).profile().ops
    scopes = {"/".join(op.scope) for op in ops if "dot" in op.opcode}
    assert scopes == {f"{name}/layers/{at}" for name in ("generator", "critic") for at in (0, 1)}


def test_results_have_the_users_names():
    step, arguments = layered.nnx_model()
    names = {each.name for each in ipyhlo.code_xla(step)(*arguments).memory().buffers if each.kind == "output"}
    assert {"result['loss']", "new model.blocks[0].up.kernel"} <= names
    assert [name for name in names if "states" in name] == []
