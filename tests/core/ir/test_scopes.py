"""Reading an op's name: seeded names from JAX's own name stacks, and the graph of modules."""

import random
import re

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
import layered
from asking import Reader
from ipyhlo.ir import scopes
from ipyhlo_widgets import protocol
from ipyhlo_widgets.answers import documents

WRAPPERS = [
    jax.jit,
    jax.checkpoint,
    lambda f: lambda x: jax.vmap(f)(x[None])[0],
    lambda f: lambda x: jax.lax.scan(lambda x, _: (f(x), None), x, length=2)[0],
    lambda f: lambda x: jax.lax.cond(x[0, 0] > 0, f, jnp.sin, x),
]


@pytest.mark.parametrize("seed", [*range(20), 23, 48, 84, 116])
def test_any_nest_of_scopes_and_transformations_reads_back_as_its_scopes(seed):
    rng = random.Random(seed)
    names = rng.sample(["encoder", "layer_3", "mlp", "body", "a-b", "Dense_0", "cond"], rng.randint(1, 3))

    def f(x):
        return jax.nn.relu(x @ x)

    for name in reversed(names):
        for wrapper in (*rng.sample(WRAPPERS, rng.randint(0, 2)), jax.named_scope(name)):
            f = wrapper(f)
    text = jax.jit(jax.value_and_grad(lambda x: f(x).sum())).lower(jnp.ones((4, 4))).compile().as_text()
    found = set(re.findall(r'op_name="(jit[^"]*/(?:dot_general|max))"', text))
    assert {"forward", "backward"} <= set(map(scopes.phase_of, found))
    assert set(map(scopes.of, found)) == {tuple(names)}


@pytest.mark.parametrize("seed", range(5))
def test_any_text_reads_as_some_scope(seed):
    rng = random.Random(seed)
    pieces = ["/", "(", ")", "jvp(", "transpose(", "jit(", "while/body/", "a", "~b<C>", ";", ":", "[x=", "checkpoint"]
    for _ in range(300):
        assert all(part and "/" not in part for part in scopes.of("".join(rng.choices(pieces, k=rng.randint(0, 14)))))


def test_only_counted_names_fold():
    folded = scopes.folded(["Block_0", "Block_1", "linear1", "linear2", "head"])
    assert folded == {"Block_0": "2 × Block", "Block_1": "2 × Block"}


@pytest.mark.parametrize("how", ["plain", "scan", "remat"])
@pytest.mark.parametrize("stage", ["stablehlo", "hlo"])
def test_the_graph_of_modules_has_the_models_own_arrows(how, stage):
    step, arguments = layered.linen_model(how)
    reader = Reader(ipyhlo.code_hlo(step)(*arguments))
    result = reader.view(stage).rows[-1].after
    dot = documents.graph_for(reader.session, protocol.GetGraph(result, result, "", "modules", [])).dot
    labels = dict(re.findall(r'(\w+) \[label="(\w+)', dot))
    assert {(labels[a], labels[b]) for a, b in re.findall(r"(\w+) -> (\w+)", dot)} == {("up", "down"), ("down", "head")}
