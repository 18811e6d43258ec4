"""Varied programs with real arguments, for checking memory, work and time. Each gives a function and its arguments."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import gpt2

KEY = jax.random.key(0)


def training(model, batch):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    shapes = jax.eval_shape(model.init, {"params": KEY, "dropout": KEY}, batch)
    params = jax.tree.map(lambda each: jnp.full(each.shape, 0.01, each.dtype), shapes)

    def loss(params, batch):
        return jnp.mean(model.apply(params, batch, rngs={"dropout": KEY}).astype(jnp.float32) ** 2)

    def step(params, state, batch):
        updates, state = optimizer.update(jax.grad(loss)(params, batch), state, params)
        return optax.apply_updates(params, updates), state

    return jax.jit(step, donate_argnums=(0, 1)), (params, optimizer.init(params), batch)


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(16, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.ConvTranspose(8, (3, 3), (2, 2))(x)
        x = nn.Conv(8, (3, 3), strides=2, feature_group_count=8)(x)
        return nn.Dense(10)(x.reshape(len(x), -1))


class Transformer(nn.Module):
    """In bfloat16, with float32 weights and dropout."""

    @nn.compact
    def __call__(self, tokens):
        half = {"dtype": jnp.bfloat16}
        x = nn.Embed(500, 128, **half)(tokens)
        x += nn.MultiHeadDotProductAttention(4, **half)(nn.LayerNorm(**half)(x), mask=nn.make_causal_mask(tokens))
        hidden = nn.gelu(nn.Dense(512, **half)(nn.RMSNorm(**half)(x)))
        x += nn.Dropout(0.1, deterministic=False)(nn.Dense(128, **half)(hidden))
        return nn.Dense(500, **half)(x)


def attention():
    def total(q, k, v):
        scores = q @ k.T
        weights = jax.nn.softmax(scores)
        return (weights @ v).sum()

    return jax.grad(total, (0, 1, 2)), [jnp.ones((1024, 64)) for _ in "qkv"]


def branches_in_loops():
    def rounds(x):
        def outer(state, _):
            def inner(i, state):
                return jax.lax.cond(i % 2 == 0, lambda: jnp.tanh(state @ x), lambda: jnp.sort(state))

            state = jax.lax.fori_loop(0, 5, inner, state)
            return state, state.sum(0)

        return jax.lax.scan(outer, x, length=7)

    return rounds, (jnp.ones((256, 256)),)


def equinox_mlp():
    arrays, rest = eqx.partition(eqx.nn.MLP(64, 8, 256, 4, key=KEY), eqx.is_array)

    def total(arrays, x):
        return jax.vmap(eqx.combine(arrays, rest))(x).sum()

    return jax.grad(total), (arrays, jnp.ones((256, 64)))


def small_gpt2():
    step, shapes = gpt2.train_step(layers=2, width=192, vocab=2000)
    return step, jax.tree.map(lambda each: jnp.ones(each.shape, each.dtype), shapes)


PROGRAMS = {
    "attention": attention,
    "branches": branches_in_loops,
    "convolution": lambda: training(Convolutional(), jnp.ones((16, 32, 32, 3))),
    "equinox": equinox_mlp,
    "gpt2": small_gpt2,
    "lstm": lambda: training(nn.RNN(nn.OptimizedLSTMCell(128)), jnp.ones((32, 50, 64))),
    "transformer": lambda: training(Transformer(), jnp.ones((8, 64), int)),
}
