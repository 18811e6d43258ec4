"""The weights that the project starts from, and the documents that it trains on."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

VOCABULARY, WIDTH, HIDDEN, LAYERS, TAGS = 4096, 64, 128, 6, 16
LENGTHS = (1024, 700, 900, 700, 1024)

Params = dict[str, Any]
Documents = list[tuple[np.ndarray, np.ndarray]]
Train = Callable[[Params, Documents], Params]


def initial_params(seed: int = 0) -> Params:
    """Fresh arrays at each call, so that they may be donated."""
    rng = np.random.default_rng(seed)

    def weights(scale: float, *shape: int) -> jax.Array:
        return jax.device_put(rng.normal(0, scale, shape).astype(np.float32))

    return {
        "embed": weights(1, VOCABULARY, WIDTH),
        "layers": {"up": weights(0.1, LAYERS, WIDTH, HIDDEN), "down": weights(0.02, LAYERS, HIDDEN, WIDTH)},
        "head": weights(0.1, WIDTH, TAGS),
    }


def documents(seed: int = 0) -> Documents:
    """Each is its words and their tags, both as numbers. A tag follows from its word, so it can be learned."""
    rng = np.random.default_rng(seed)
    texts = [rng.integers(VOCABULARY, size=length, dtype=np.int32) for length in LENGTHS]
    return [(words, words % TAGS) for words in texts]
