"""Judge a program against plain jax.jit, with none of ipyhlo's own comparing."""

import jax
import numpy as np

import ipyhlo
from fuzz import generator

TIMEOUT = 10  # some of Enzyme's patterns undo one another for ever


def agree(expected, actual):
    expected, actual = (list(map(np.asarray, jax.tree.leaves(result))) for result in (expected, actual))
    if [(a.shape, a.dtype) for a in expected] != [(b.shape, b.dtype) for b in actual]:
        return False
    return all(
        np.allclose(a, b, rtol=1e-4, atol=1e-4, equal_nan=True) if a.dtype.kind == "f" else np.array_equal(a, b)
        for a, b in zip(expected, actual)
    )


def sharded(arguments):
    """Over two devices, along the first axis that divides."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("d",))

    def placed(array):
        axis = next((at for at, size in enumerate(array.shape) if size and size % 2 == 0), None)
        spec = jax.sharding.PartitionSpec(*("d" if at == axis else None for at in range(array.ndim)))
        return jax.device_put(array, jax.sharding.NamedSharding(mesh, spec))

    return list(map(placed, arguments))


def of_seed(seed, is_sharded=False):
    """Sharding brings in Enzyme's rewrites of communication, and the faults of XLA's own partitioner."""
    program = generator.program(seed)
    can_shard = "lax.pad(" not in program.source  # XLA cannot partition some negative pads
    place = sharded if is_sharded and can_shard else list
    verdict, details = outcome(program.function, list(program.arguments.values()), place)
    return verdict, f"Seed {seed} is {verdict}.\n{program}\n{details}\n"


def outcome(function, arguments, place=list, **options):
    """Whether it is "right" or "wrong", or "failed", with the details.

    XLA's partitioner is itself wrong on a few programs, so a sharded one may agree with jax.jit on one device or two.
    """
    expected = jax.jit(function)(*arguments)
    try:
        actual = ipyhlo.code_hlo(function, timeout=TIMEOUT, **options)(*place(arguments)).execute()
    except ipyhlo.CompileError as error:
        return "failed", str(error)
    is_right = agree(expected, actual) or (place is sharded and agree(jax.jit(function)(*place(arguments)), actual))
    if is_right:
        return "right", ""
    side = "as ipyhlo does, so XLA may be at fault" if agree(function(*arguments), actual) else "otherwise than ipyhlo"
    expected, actual = (jax.tree.map(lambda array: array.tolist(), result) for result in (expected, actual))
    return "wrong", f"jax.jit: {expected}\nipyhlo: {actual}\nWithout jit, JAX answers {side}."
