"""After https://github.com/jax-ml/jax/issues/1832

Question: why does this short function take seconds to compile?

Ground truth (jax 0.12.2, CPU): The Python loop unrolls to 1,194 equations, and fusion
then duplicates the chain into 151 kernels with 11,028 adds. It compiles in about 20 s
on a busy machine, in 3.7 s without fusion, and in 0.45 s as a scan.
"""

import jax.numpy as jnp


def smoothed_total(x):
    out = jnp.zeros_like(x)
    for i in range(1, len(x)):
        out = out.at[i].set(0.5 * out[i - 1] + x[i])
    return out.sum()


smoothed_total(jnp.linspace(0.0, 1.0, 150))
