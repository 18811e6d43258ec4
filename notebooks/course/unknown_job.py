"""The job of exercise 17.2. Reading it spoils the exercise: record it, and read the recording."""

import os

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def predict(x: jax.Array, wide: jax.Array, narrow: jax.Array) -> jax.Array:
    with jax.named_scope("expand"):
        x = jnp.tanh(x @ wide)
    with jax.named_scope("choose"):
        x = jnp.where(x > jnp.sort(x)[:, 512:513], x, 0)
    with jax.named_scope("shrink"):
        x = x @ narrow
    with jax.named_scope("score"):
        return jax.nn.softmax(x)


def record(folder: str | os.PathLike[str]) -> None:
    """Run the job under JAX's profiler, which writes its trace to the folder."""
    rng = np.random.default_rng(0)
    arguments = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in ((512, 64), (64, 1024), (1024, 16))]
    predict(*arguments).block_until_ready()
    with jax.profiler.trace(folder):
        for _ in range(5):
            predict(*arguments).block_until_ready()
