"""Why a function compiled again. JAX decides that it does; each case changes one thing."""

import dataclasses
import functools
import random
import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax._src import config
from jax.experimental.layout import Format, Layout
from jax.experimental.xla_metadata import set_xla_metadata

import ipyhlo
from programs import flax_nnx, python, ramp, sharded

X, M = ramp(4), ramp(8, 8)


@dataclasses.dataclass(frozen=True)
class Config:
    depth: int = 2
    act: object = jnp.tanh


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    w: jax.Array
    mode: str = dataclasses.field(metadata={"static": True})


class Plain:
    pass


def fresh(**how):
    return jax.jit(lambda batch, static=None: [leaf * 2 for leaf in jax.tree.leaves(batch)], **how)


def reasons(work):
    with ipyhlo.capture() as compiles:
        work()
    return [each.reason for each in compiles if not each.is_eager]


def on(device):
    return jax.device_put(M, jax.devices()[device])


def by_columns():
    return jax.device_put(M, Format(Layout(major_to_minor=(1, 0)), on(0).sharding))


CHANGES = {
    "shape": lambda: (({"x": [X]},), ({"x": [M]},), "The shape of batch['x'][0] changed from f32[4] to f32[8,8]."),
    "dtype": lambda: ((X,), (np.ones(4, np.int32),), "The dtype of batch changed from float32 to int32."),
    "weak": lambda: ((1.0,), (np.float32(1),), "The weak type of batch changed from weak to not weak."),
    "static": lambda: ((X, 1), (X, 2), "The static value of static changed from 1 to 2."),
    "static type": lambda: ((X, 1), (X, 1.5), "The static value of static changed from 1 to 1.5."),
    "field": lambda: ((X, Config()), (X, Config(3)), "The static value of static.depth changed from 2 to 3."),
    "identity": lambda: ((X, Plain()), (X, Plain()), "The static value of static is another object."),
    "lambda": lambda: (
        *((X, Config(act=lambda x: x)) for _ in "ab"),
        "The static value of static.act is another object.",
    ),
    "metadata": lambda: ((State(X, "a"),), (State(X, "b"),), "The static value of batch.mode changed from 'a' to 'b'."),
    "container": lambda: (([X],), ((X,),), "The tree structure of batch changed from a list of 1 to a tuple of 1."),
    "key": lambda: (
        ({"x": X},),
        ({"x": X, "mask": X},),
        "The tree structure of batch changed from a dict without ['mask'] to a dict with ['mask'].",
    ),
    "none": lambda: (([X, None],), ([X, X],), "The tree structure of batch[1] changed from None to an array f32[4]."),
    "committed": lambda: (
        (M,),
        (on(1),),
        f"The placement of batch changed from uncommitted to committed to {on(1).device}.",
    ),
    "sharding": lambda: (
        (sharded(M, "x"),),
        (sharded(M, None, "y"),),
        "The sharding of batch changed from P('x') over the mesh (x=2, y=4) to P(None, 'y') over the mesh (x=2, y=4).",
    ),
    "layout": lambda: (
        (on(0),),
        (by_columns(),),
        "The layout of batch changed from row-major to major_to_minor=(1, 0).",
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_one_change_is_named_with_a_cure(change):
    a, b, said = CHANGES[change]()
    function = fresh(static_argnums=1)
    first, second = reasons(lambda: (function(*a), function(*b)))
    assert first == "" and second.startswith(said) and "changed from" not in second[len(said) :] != ""


@pytest.mark.parametrize("change", ["static", "field", "metadata", "container", "sharding"])
def test_compare_names_it_too(change):
    a, b, said = CHANGES[change]()
    function = fresh(static_argnums=1)
    summary = ipyhlo.compare(ipyhlo.code_xla(function)(*a), ipyhlo.code_xla(function)(*b)).summary
    subject, old_and_new = said.removesuffix(".").split(" changed from ")
    assert "{} is {} in a and {} in b.".format(subject, *old_and_new.split(" to ")) in summary
    assert "same at every stage" not in summary


def test_a_setting_a_donation_and_an_option_are_named():
    def square(m):
        return m @ m

    def work():
        jax.jit(square)(M)
        with jax.default_matmul_precision("highest"):
            jax.jit(square)(M)
        jax.jit(square, donate_argnums=0)(M + 0)
        jax.jit(square, compiler_options={"xla_cpu_enable_fast_math": True})(M)

    _, setting, donation, option = reasons(work)
    assert setting.startswith("The JAX setting jax_default_matmul_precision changed from None to highest. Set it")
    assert donation.startswith("The donation of m changed from not donated to donated. Use one")
    assert option.startswith("The jit option compiler_options changed from {} to {'xla_cpu_enable_fast_math': True}.")


def test_a_function_that_is_made_anew_is_named_and_other_functions_are_not_mistaken_for_it():
    def scale(x, by):
        return (x * by).sum()

    def remade():
        for _ in range(2):
            jax.jit(lambda x: x + 1)(X)
            jax.jit(functools.partial(scale, by=2))(X)
            jax.lax.scan(lambda carry, _: (carry + 1, None), X, length=3)

    def others():
        jax.jit(lambda x: x + 1)(X), jax.jit(lambda x: x + 2)(X)
        jax.jit(scale)(X, 2), jax.jit(jax.grad(scale))(X, 2)
        jax.grad(jax.jit(lambda x: jnp.sin(x).sum()))(X)

    said = reasons(remade)
    assert said[:3] == [""] * 3 and ["new function object" in each for each in said[3:]] == [True] * 3
    assert reasons(others) == [""] * 6


def test_where_it_cannot_tell_it_says_so():
    function = fresh(static_argnums=1)

    def work():
        function(X), function(M)
        function.clear_cache()
        function(X)
        function.lower(X, 1).compile(), function.lower(X, 2).compile()

    said = reasons(work)
    assert said[2].startswith("We cannot tell") and "cleared" in said[2]
    assert said[4].startswith("We cannot tell") and "static values" in said[4]


def test_in_any_order_of_calls_the_reason_is_exactly_what_differs_from_a_nearest_one():
    rng, function = random.Random(14), fresh(static_argnums=1)
    choices = {
        "shape": (2, 3),
        "dtype": (np.float32, np.int32),
        "static value": (0, 1, 2),
        "tree structure": (list, tuple),
    }
    calls = list(dict.fromkeys(tuple(map(rng.choice, choices.values())) for _ in range(20)))
    with ipyhlo.capture() as compiles:
        for size, dtype, static, container in calls:
            function(container([np.ones(size, dtype)]), static)
    assert len(compiles) == len(calls) > 10

    def differing(a, b):
        return {name for name, x, y in zip(choices, a, b) if x != y}

    for at, record in list(enumerate(compiles))[1:]:
        named = {name for name in choices if f"The {name} of" in record.reason}
        assert named == differing(calls[at], calls[record.since])
        assert len(named) == min(len(differing(calls[at], earlier)) for earlier in calls[:at])


def test_keras_fit_compiles_again_for_a_short_last_batch():
    import keras

    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, name="dense")], name="net")
    model.compile("sgd", "mse")
    with ipyhlo.capture() as compiles:
        model.fit(np.ones((10, 6)), np.ones((10, 1)), batch_size=4, epochs=2, verbose=0)
    first, second = (each for each in compiles if not each.is_eager)
    assert first.name == "train_step" and first.source.text.startswith("model.fit(")
    assert second.reason.startswith("The shape of data[0] changed from f32[4,6] to f32[2,6].")
    assert any("net/dense/kernel" in buffer.role for buffer in first.run.memory().buffers)


def test_an_nnx_loop_goes_by_the_names_of_its_modules():
    nnx = flax_nnx()
    model = nnx.Sequential(nnx.Linear(4, 4, rngs=nnx.Rngs(0)), nnx.BatchNorm(4, rngs=nnx.Rngs(0)))
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def train(model, optimizer, x):
        optimizer.update(model, nnx.grad(lambda model: model(x).sum())(model))

    with ipyhlo.capture() as compiles:
        for _ in range(3):
            train(model, optimizer, np.ones((2, 4)))
        model.eval()
        train(model, optimizer, np.ones((2, 4)))
    first, second = (each for each in compiles if not each.is_eager)
    said = "The static value of model.layers[1].use_running_average changed from False to True. If it"
    assert second.reason.replace(".layers.1", ".layers[1]").startswith(said)
    assert "kernel: f32[4,4]" in repr(first.run) and first.run.text().count(" dot(") >= 1


def test_equinox_with_optax_goes_by_the_users_arguments():
    model, optimizer = eqx.nn.MLP(4, 1, 4, 1, key=jax.random.key(0)), optax.adam(0.1)

    @eqx.filter_jit
    def step(model, state, x, scale):
        updates, state = optimizer.update(eqx.filter_grad(lambda model: scale * model(x).sum())(model), state)
        return eqx.apply_updates(model, updates), state

    state = optimizer.init(eqx.filter(model, eqx.is_array))
    with ipyhlo.capture() as compiles:
        for scale in (1.0, 1.0, 0.5):
            model, state = step(model, state, X, scale)
    first, second = (each for each in compiles if not each.is_eager)
    assert second.reason.startswith("The static value of scale changed from 1.0 to 0.5. If it")
    assert "argument state[0].mu.layers[0].weight" in {buffer.role for buffer in first.run.memory().buffers}


def test_a_diffrax_solve_names_the_vector_field_that_is_made_anew():
    import diffrax

    with ipyhlo.capture() as compiles:
        for _ in range(2):
            solution = diffrax.diffeqsolve(diffrax.ODETerm(lambda t, y, _: -y), diffrax.Heun(), 0, 1, 0.01, X)
    np.testing.assert_allclose(solution.ys[0], X / np.e, rtol=1e-3)
    record = compiles["diffeqsolve"]
    assert record.reason.startswith("The static value of terms.vector_field is another object.")
    assert record.source.text.startswith("solution = ") and " while(" in record.run.text()


def test_other_xla_metadata_is_a_reason():
    function = fresh()

    def work():
        for value in "12":
            with set_xla_metadata(a=value):
                function(X)

    assert "changed from {'a': '1'} to {'a': '2'}" in reasons(work)[-1]


def test_a_ref_in_place_of_an_array_is_a_reason():
    function, ref = jax.jit(lambda v: jnp.sin(v[...])), jax.new_ref(X)
    assert reasons(lambda: (function(X), function(ref)))[-1].startswith("The kind of v changed from an array to a Ref.")


@pytest.mark.parametrize(
    ("args", "keywords", "said"),
    [
        ((), {"training": False}, "The static value of training changed from True to False. If"),
        ((False,), {}, "The static value of training changed from True to False. If"),
        ((), {"training": True}, "The tree structure of the arguments changed from (v) to (v, training=). Pass"),
    ],
)
def test_a_static_argument_that_was_left_out_has_its_default(args, keywords, said):
    function = jax.jit(lambda v, training=True: v * training, static_argnames="training")
    assert reasons(lambda: (function(X), function(X, *args, **keywords)))[-1].startswith(said)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (lambda: (M, 1), "The shape of batch changed from f32[4] to f32[8,8]. Pad"),
        (lambda: (X, 2), "What has changed since is out of sight"),
        (lambda: (jax.device_put(X, jax.devices()[1]), 1), "What has changed since is out of sight"),
    ],
)
def test_a_function_that_was_warm_before_the_capture_has_a_reason(second, said):
    function, given = fresh(static_argnums=1), second()
    function(X, 1)
    with ipyhlo.capture() as compiles:
        function(*given)
    assert compiles[0].reason.startswith(f"It was already compiled before this block. {said}")
    assert said.partition(".")[0] in repr(compiles)


def test_a_namesake_or_a_mere_trace_does_not_make_a_function_warm():
    fresh()(X)
    function = fresh()
    function.lower(M)
    assert reasons(lambda: function(M)) == [""]


def test_each_cure_follows_the_reason_that_it_is_for():
    function = fresh()
    with ipyhlo.capture() as compiles:
        for value in (np.ones(2), np.ones(3), np.ones(4), np.ones(4, np.int32)):
            function(value)
    told = [line.split(": ")[1][:9] for line in repr(compiles).splitlines()[3:]]
    assert told == ["The shape", "The shape", "Pad the d", "The dtype", "Cast it t"]


def test_a_static_text_is_not_told_to_become_an_array():
    function = fresh(static_argnums=1)
    assert "as an array" not in reasons(lambda: (function(X, "a"), function(X, "b")))[-1]


def test_an_import_that_lengthens_the_key_of_jaxs_caches_is_a_reason():
    script = """
        import ipyhlo, jax
        step = jax.jit(lambda v: v + 1)
        with ipyhlo.capture() as compiles:
            step(1.0)
            import jax.experimental.pallas
            step(1.0)
        print(len(compiles), compiles[-1].reason)
    """
    printed = python(script).communicate(timeout=300)[0]
    if printed.strip() == "1":
        pytest.skip("with this JAX, the import changes no key")
    assert printed.startswith("2 An import has added a setting")


def test_a_recompile_with_a_profile_is_called_that():
    """The CPU gives an empty profile, with which JAX compiles again all the same."""
    function = fresh()

    def work():
        with config.enable_pgle(True), config.pgle_profiling_runs(1), warnings.catch_warnings(action="ignore"):
            for _ in range(3):
                function(X)

    assert reasons(work)[-1].startswith("JAX has profiled its first runs, and compiled it with that profile")
