"""One small model in each framework: three blocks of two layers, and a head. Each gives an Adam step to trace."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from programs import flax_nnx

WIDTH, HIDDEN, LAYERS = 32, 128, 3
X = jnp.ones((16, WIDTH))


def nnx_model(how="plain"):
    nnx = flax_nnx()

    class Block(nnx.Module):
        def __init__(self, rngs):
            self.up, self.down = nnx.Linear(WIDTH, HIDDEN, rngs=rngs), nnx.Linear(HIDDEN, WIDTH, rngs=rngs)

        def __call__(self, x):
            return x + self.down(jax.nn.relu(self.up(x)))

    call = {"remat": nnx.remat, "jit": nnx.jit}.get(how, lambda f: f)(lambda block, x: block(x))

    class Model(nnx.Module):
        def __init__(self, rngs):
            if how == "scan":
                self.blocks = nnx.vmap(Block)(rngs.fork(split=LAYERS))
            else:
                self.blocks = nnx.List(Block(rngs) for _ in range(LAYERS))
            self.head = nnx.Linear(WIDTH, 4, rngs=rngs)

        def __call__(self, x):
            if how == "scan":
                x = nnx.scan(lambda x, block: block(x), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)(x, self.blocks)
            else:
                for block in self.blocks:
                    x = nnx.vmap(call, in_axes=(None, 0))(block, x) if how == "vmap" else call(block, x)
            return self.head(x)

    @nnx.jit
    def step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda model: jnp.square(model(x)).sum())(model)
        optimizer.update(model, grads)
        return {"loss": loss}

    model = Model(nnx.Rngs(0))
    return step, (model, nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param), X)


def equinox_model(how="plain"):
    class Block(eqx.Module):
        up: eqx.nn.Linear
        down: eqx.nn.Linear

        def __init__(self, key):
            self.up, self.down = eqx.nn.Linear(WIDTH, HIDDEN, key=key), eqx.nn.Linear(HIDDEN, WIDTH, key=key)

        def __call__(self, x):
            return x + self.down(jax.nn.relu(self.up(x)))

    call = {"remat": jax.checkpoint, "jit": eqx.filter_jit}.get(how, lambda f: f)(lambda block, x: block(x))

    class Model(eqx.Module):
        blocks: list
        head: eqx.nn.Linear

        def __call__(self, x):
            if how == "scan":
                x = jax.lax.scan(lambda x, block: (block(x), None), x, self.blocks)[0]
            else:
                for block in self.blocks:
                    x = eqx.filter_checkpoint(block)(x) if how == "filtered" else call(block, x)
            return self.head(x)

    keys, optimizer = jax.random.split(jax.random.key(0), LAYERS), optax.adam(1e-3)
    model = Model(
        jax.vmap(Block)(keys) if how == "scan" else list(map(Block, keys)), eqx.nn.Linear(WIDTH, 4, key=keys[0])
    )

    @eqx.filter_jit
    def step(model, state, x):
        loss, grads = eqx.filter_value_and_grad(lambda model: jnp.square(jax.vmap(model)(x)).sum())(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state, loss

    return step, (model, optimizer.init(model), X)


def linen_model(how="plain"):
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, _=None):
            x = x + nn.Dense(WIDTH, name="down")(nn.relu(nn.Dense(HIDDEN, name="up")(x)))
            return (x, None) if how == "scan" else x

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            if how == "scan":
                stacked = nn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=LAYERS)
                x = stacked(name="blocks")(x, None)[0]
            else:
                for at in range(LAYERS):
                    x = (nn.remat(Block) if how == "remat" else Block)(name=f"Block_{at}")(x)
            return nn.Dense(4, name="head")(x)

    model, optimizer = Model(), optax.adam(1e-3)
    params = model.init(jax.random.key(0), X)

    @jax.jit
    def step(params, state, x):
        updates, state = optimizer.update(
            jax.grad(lambda params: jnp.square(model.apply(params, x)).sum())(params), state
        )
        return optax.apply_updates(params, updates), state

    return step, (params, optimizer.init(params), X)


def keras_model():
    import keras

    def block(at):
        layers = [keras.layers.Dense(HIDDEN, "relu", name="up"), keras.layers.Dense(WIDTH, name="down")]
        return keras.Sequential(layers, name=f"block_{at}")

    layers = [keras.Input((WIDTH,)), *map(block, range(LAYERS)), keras.layers.Dense(4, name="head")]
    model = keras.Sequential(layers, name="model")
    model.compile("adam", "mse")
    return model.train_on_batch, (X, jnp.ones((16, 4)))
