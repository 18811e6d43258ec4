"""After https://github.com/jax-ml/jax/issues/37465

Question: why is a sum of squared differences slow on CPU, and why does it need scratch memory?

Ground truth (jax 0.12.2, CPU): The sums go to YNNPACK fusions, which leave out the
slices of jnp.diff, so six slices are materialised (98 MB). With
xla_cpu_experimental_ynn_fusion_type='' it needs 49 MB and runs about 1.8 times as fast
(163 ms and 92 ms, on a busy machine).
"""

import jax
import jax.numpy as jnp


def roughness(volume):
    total = 0.0
    for axis in range(3):
        steps = jnp.diff(volume, axis=axis)
        total += jnp.sum(steps * steps)
    return total


volume = jax.random.normal(jax.random.key(0), (160, 160, 160))
roughness(volume)
