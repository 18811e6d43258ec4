"""After https://github.com/jax-ml/jax/issues/4968

Question: the state is 64 KiB and the result a scalar. What takes tens of megabytes?

Ground truth (jax 0.12.2, CPU): 65.6 MB of temporaries, nearly all of it `history`, the
f32[1000,16384] that scan stacks before the mean.
"""

import jax
import jax.numpy as jnp


def average(state):
    def tick(state, _):
        state = jnp.cos(state) * 0.9
        return state, state

    _, history = jax.lax.scan(tick, state, length=1000)
    return history.mean()


average(jnp.linspace(0.0, 1.0, 16384))
