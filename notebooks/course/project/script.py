"""The script to beat. Lesson 20 has the same code in a cell, where the student may change it; this copy stays."""

from typing import Any

import jax
import jax.numpy as jnp

from course.project.job import Documents, Params


def layer(h: jax.Array, w: Params) -> tuple[jax.Array, None]:
    counts = jnp.arange(1, len(h) + 1)[:, None]
    context = jnp.tri(len(h)) @ h / counts
    wide = jax.nn.gelu((h + context) @ w["up"])
    return h + wide @ w["down"], None


def loss(params: Params, words: Any, tags: Any) -> jax.Array:
    h = jax.nn.one_hot(words, len(params["embed"])) @ params["embed"]
    h, _ = jax.lax.scan(layer, h, params["layers"])
    scores = jax.nn.log_softmax(h @ params["head"])
    return -jnp.take_along_axis(scores, tags[:, None], axis=1).mean()


def one_round(params: Params, documents: Documents, rate: float) -> Params:
    @jax.jit
    def step(params: Params, words: Any, tags: Any) -> Params:
        grads = jax.grad(loss)(params, words, tags)
        return jax.tree.map(lambda p, g: p - rate * g, params, grads)

    for words, tags in documents:
        params = step(params, words, tags)
    return params


def train(params: Params, documents: Documents) -> Params:
    for rate in (0.1, 0.05):
        params = one_round(params, documents, rate)
    return params
