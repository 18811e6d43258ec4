"""What the passes inside one kernel cost, against plain JAX compiling a small program in a new process."""

import functools
import statistics
import subprocess
import sys

import jax
from in_kernel import timed

import gpt2
import ipyhlo
from ipyhlo.targets import TARGETS, cuda_description, cuda_plugin
from ipyhlo.worker import client

SMALL = "lambda x: (jax.nn.softmax(x @ x.T), jax.numpy.tanh(x * 2 + 1))"
PLAIN = f"""import jax, sys
from jax.experimental import topologies
[card] = sys.argv[1:] or [""]
described = card and topologies.get_topology_desc("", "cuda", target_config=card, topology="1x1x1")
devices = described.devices if card else jax.devices()
x = jax.ShapeDtypeStruct((64, 256), "float32", sharding=jax.NamedSharding(jax.sharding.Mesh(devices, "d"), jax.P()))
jax.jit({SMALL}).lower(x).compile({{"xla_gpu_autotune_level": 0}})"""


def opening(kernel):
    """With a worker that has yet to start."""
    client.PRINTING.kill()
    return timed(kernel.steps)


def on(target, programs):
    command = [sys.executable, "-c", PLAIN, *([] if target == "cpu" else [cuda_description.text(TARGETS[target].card)])]
    plain = functools.partial(subprocess.check_call, command, stderr=subprocess.DEVNULL)
    baseline = statistics.median(timed(plain) for _ in range(5))
    for name, (function, arguments) in programs.items():
        steps = ipyhlo.code_llvm(function, target=target)(*arguments).steps()
        for kind in ("fusion", "Triton fusion"):
            kernels = [step for step in steps if f"kernel of the {kind}" in step.summary]
            seconds = [opening(kernel) for kernel in kernels[:: max(len(kernels) // 10, 1)]]
            for which, pick in (("median", statistics.median), ("worst", max)) if seconds else ():
                yield (
                    f"the passes of a {kind}, {name}, {target}, the {which} / a small compile",
                    pick(seconds),
                    baseline,
                    1,
                )


def measure(layers):
    small = {"a small program": (eval(SMALL), [jax.numpy.ones((64, 256))])}
    yield from on("cpu", small | {f"GPT-2 at {count} layers": gpt2.train_step(count) for count in layers})
    if cuda_plugin.has_compiler():
        yield from on("h100", small)
