"""A library's training step shows what the library itself compiles, and computes what its call computes."""

import functools

import equinox as eqx
import jax
import numpy as np
import optax
import pytest

import ipyhlo
from programs import assert_same, flax_nnx, ramp, sharded

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def assert_compiles_as(run, lowered):
    compiled = lowered.compile()
    assert run.cost.flops == compiled.cost_analysis()["flops"]
    assert run.cost.aliased_bytes == compiled.memory_analysis().alias_size_in_bytes
    assert run.text("hlo").count(" dot(") == compiled.as_text().count(" dot(")


@pytest.fixture
def nnx():
    return flax_nnx()


@pytest.fixture
def trainer(nnx):
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(4, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)
    model = nnx.Sequential(*layers, nnx.Linear(8, 2, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)

    def train(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda m: (m(x) ** 2).mean())(model)
        optimizer.update(model, grads)
        return loss

    return train, model, optimizer


def test_an_nnx_step_keeps_its_backward_pass_update_and_donation(nnx, trainer):
    train, model, optimizer = trainer
    step, x = nnx.jit(train, donate_argnums=(0, 1)), ramp(6, 4)
    run = ipyhlo.code_xla(step)(model, optimizer, x)
    assert_compiles_as(run, step.lower(model, optimizer, x))
    assert run.cost.aliased_bytes > 0 and "model.layers[0].bias" in repr(run)
    assert ipyhlo.code_hlo(step)(model, optimizer, x).check_result().verdict == "same result"

    first = run.execute()
    assert optimizer.step[...] == 0
    assert_same(first, step(model, optimizer, x), **CLOSE)
    assert_same(run.execute(), first)  # though the real call has used up the arrays
    assert_same(run.execute(model, optimizer, x**2), step(model, optimizer, x**2), **CLOSE)

    assert_same(run.execute(model, optimizer, x.astype(int)), step(model, optimizer, x.astype(int)), **CLOSE)
    with pytest.raises(ipyhlo.CompileError, match="x must have dtype"):
        run.execute(model, optimizer, x * 1j)
    model.eval()
    with pytest.raises(ipyhlo.CompileError, match="static"):
        run.execute(model, optimizer, x)


@pytest.mark.parametrize("form", ["partial", "cached_partial", "method", "lowered"])
def test_every_way_to_an_nnx_step_shows_the_same(nnx, trainer, form):
    train, model, optimizer = trainer
    step, x = nnx.jit(train, donate_argnums=1), ramp(6, 4)
    lowered = step.lower(model, optimizer, x)
    if form == "lowered":
        run = ipyhlo.code_ir(lowered)
        result = run.execute(model, optimizer, x)
    elif form == "method":
        run = ipyhlo.code_xla(step.__get__(model))(optimizer, x)
        result = run.execute(optimizer, x)
    else:
        run = ipyhlo.code_xla(getattr(functools if form == "partial" else nnx, form)(step, model, optimizer))(x)
        result = run.execute(x)
    assert_compiles_as(run, lowered)
    assert optimizer.step[...] == 0
    assert_same(result, step(model, optimizer, x), **CLOSE)


def test_a_model_that_an_nnx_step_returns_is_an_updated_copy(nnx):
    @nnx.jit
    def halve(model, factor):
        model.kernel[...] *= factor
        return model

    model = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
    run = ipyhlo.code_xla(halve)(model, 0.5)
    assert_same(run.execute().kernel[...], model.kernel[...] * 0.5)
    assert_same(run.execute(model, 4.0).kernel[...], model.kernel[...] * 4)


@pytest.mark.parametrize("cell", ["train(model, optimizer, data)", "loss = step(model, optimizer, data)\nloss"])
def test_a_step_that_is_not_the_jitted_call_itself_keeps_its_update(shell, nnx, trainer, cell):
    train, model, optimizer = trainer
    step = nnx.jit(train, donate_argnums=1)
    shell.variables.update(train=train, step=step, model=model, optimizer=optimizer, data=ramp(6, 4))
    run = shell.run(f"%%code_xla -o run\n{cell}")
    assert ("donates its arguments" in shell.captured.outputs[0].data["text/plain"]) == ("step" in cell)
    assert run.text().count(" dot(") == step.lower(model, optimizer, ramp(6, 4)).compile().as_text().count(" dot(")
    assert_same(run.execute(), step(model, optimizer, ramp(6, 4)), **CLOSE)


def test_a_variable_that_two_layers_share_is_still_one(nnx):
    first, second = nnx.Linear(2, 2, rngs=nnx.Rngs(0)), nnx.Linear(2, 2, rngs=nnx.Rngs(1))
    second.kernel = first.kernel

    def f(a, b):
        a.kernel[...] += 1
        return b.kernel[...]

    assert_same(ipyhlo.code_xla(f)(first, second).execute(), first.kernel[...] + 1)


def test_a_librarys_equation_in_a_loop_has_the_users_line_and_its_caller():
    layer = eqx.nn.Linear(3, 2, key=jax.random.key(0))

    def model(layer, x):
        return jax.lax.map(layer, x).sum()

    def caller(layer, x):
        return model(layer, x)

    listing = ipyhlo.code_jaxpr(caller)(layer, ramp(4, 3))._compilation.program.jaxpr.listing
    [source] = (listing.own_sources[at] for at, op in enumerate(listing.ops) if op.name == "dot_general")
    assert [frame.text for frame in source.stack] == ["return jax.lax.map(layer, x).sum()", "return model(layer, x)"]


def test_a_wrappers_lowering_keeps_its_lines_and_names(nnx):
    def total(batch):
        return batch.sum()

    for lowered in (nnx.jit(total).lower(sharded(ramp(16), "x")), jax.jit(total).lower(sharded(ramp(16), "x"))):
        run = ipyhlo.code_ir(lowered)
        assert "batch: f32[16]" in repr(run) and run.collectives[0].source.text == "return batch.sum()"


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("donate", ["all", "all-except-first", "none"])
def test_an_equinox_step_keeps_its_donation_and_returns_a_model(donate):
    optimizer = optax.adam(0.1)

    @eqx.filter_jit(donate=donate)
    def step(model, state, x, power):
        loss, grads = eqx.filter_value_and_grad(lambda m: (jax.vmap(m)(x) ** power).mean())(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state, loss

    model = eqx.nn.MLP(4, 2, 8, 1, key=jax.random.key(0))
    state, x = optimizer.init(eqx.filter(model, eqx.is_array)), ramp(6, 4)
    run, lowered = ipyhlo.code_xla(step)(model, state, x, 2), step.lower(model, state, x, 2)
    assert_compiles_as(run, lowered.lowered)
    assert "model.layers[0].weight" in [parameter.name for parameter in run._compilation.program.parameters]
    with pytest.raises(ipyhlo.CompileError, match="power was traced as the constant 2"):
        run.execute(model, state, x, 4)

    results = run.execute(), run.execute(model, state, x, 2), ipyhlo.code_ir(lowered).execute(model, state, x, 2)
    expected = step(model, state, x, 2)
    for result in results:
        assert eqx.tree_equal(result, expected, **CLOSE)
    model, state, whole = *expected[:2], ramp(6, 4).astype(int)
    assert eqx.tree_equal(run.execute(model, state, whole, 2), step(model, state, whole, 2), **CLOSE)


def test_equinox_swaps_no_arguments_that_were_one_array_in_the_trace():
    subtract = eqx.filter_jit(lambda a, b: a - b, donate="all-except-first")
    x = ramp(3)
    assert_same(ipyhlo.code_xla(subtract)(x, x).execute(x, x * 3), x - x * 3)


def test_a_keyword_of_a_wrapped_call_may_be_given_by_position_but_not_left_out():
    run = ipyhlo.code_xla(eqx.filter_jit(lambda a, b=0: a - b))(ramp(3), b=ramp(3))
    assert_same(run.execute(ramp(3), b=-ramp(3)), ramp(3) * 2)
    assert_same(run.execute(ramp(3), -ramp(3)), ramp(3) * 2)
    with pytest.raises(ipyhlo.CompileError, match="takes 2 arrays, not 1"):
        run.execute(ramp(3))


def test_a_jitted_method_of_a_module_and_abstract_arguments():
    class Scale(eqx.Module):
        factor: jax.Array

        @eqx.filter_jit
        def __call__(self, x):
            return x * self.factor

    scale = Scale(ramp(3))
    assert_same(ipyhlo.code_xla(scale)(ramp(3)).execute(), scale(ramp(3)))
    assert_same(ipyhlo.code_xla(scale)(jax.ShapeDtypeStruct((3,), "float32")).execute(-ramp(3)), scale(-ramp(3)))


@pytest.fixture
def keras():
    import keras

    return keras


def network(keras, built=True):
    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
    model = keras.Sequential([keras.Input((4,))] * built + layers)
    model.compile(keras.optimizers.Adam(0.1), "mse", metrics=["mae"])
    return model


def values_of(model):
    return [np.array(variable.value) for variable in model.variables]


@pytest.mark.parametrize("built", [True, False])
def test_calling_a_keras_model_shows_its_weights_and_updates_and_leaves_it_usable(keras, built):
    model, x = network(keras, built), ramp(6, 4)
    run = ipyhlo.code_xla(model)(x, training=True)
    before = values_of(model)
    assert "/kernel: f32[4,4]" in repr(run) and "moving_mean" in run.text("stablehlo").partition("->")[2]
    result, again = run.execute(), run.execute(x, training=True)
    assert_same(values_of(model), before)
    assert_same(again, result)
    assert_same(result, model(x, training=True), **CLOSE)


def test_a_function_that_closes_over_a_keras_model_leaves_it_usable(keras):
    model, x = network(keras), ramp(6, 4)
    before = values_of(model)
    for function in (lambda v: model(v, training=True), jax.jit(lambda v: model(v, training=True))):
        result = ipyhlo.code_xla(function)(x).execute()
        assert_same(values_of(model), before)
    assert_same(result, model(x, training=True), **CLOSE)


@pytest.mark.parametrize("method", ["train_on_batch", "test_on_batch", "predict_on_batch"])
def test_a_keras_step_is_the_one_that_keras_jits(shell, keras, method):
    model, x = network(keras), np.array(ramp(6, 4))
    batch = (x,) if method == "predict_on_batch" else (x, x**2)
    before = values_of(model)
    shell.variables.update(model=model, batch=batch)
    run = shell.run(f"%code_xla -q -o run model.{method}(*batch)")
    result = run.execute()
    assert_same(values_of(model), before)
    assert run.cost.aliased_bytes > 0 and "x" in [p.name for p in run._compilation.program.parameters]
    if method == "train_on_batch":
        assert run.text().count(" dot(") == 2
    np.testing.assert_allclose(result, getattr(model, method)(*batch), **CLOSE)
    for again in (run.execute(), run.execute(*batch)):  # though the model has moved on
        np.testing.assert_array_equal(again, result)
    assert not np.allclose(run.execute(*(part**2 for part in batch)), result)


def test_what_keras_cannot_trace_is_refused_and_harms_nothing(keras):
    model, x = network(keras), np.array(ramp(6, 4))
    before = values_of(model)
    with pytest.raises(ipyhlo.CompileError, match=r"train_on_batch\(x, y\)"):
        ipyhlo.code_xla(model.fit)(x, x)
    with pytest.raises(Exception, match=r"[Tt]race"):
        ipyhlo.code_xla(lambda v: model.fit(v, v, verbose=0))(x)
    assert_same(values_of(model), before)
    assert np.isfinite(model.train_on_batch(x, x)).all()
