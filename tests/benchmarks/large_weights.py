"""Memory when a model's weights are in its IR. It runs in a process of its own, whose whole peak counts."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MEGABYTES = 100


def peak(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def kernel():
    import jax
    import jax.numpy as jnp
    import numpy as np
    import psutil

    import ipyhlo
    from asking import Reader
    from ipyhlo.stages import table
    from ipyhlo_widgets import protocol
    from ipyhlo_widgets.static_views import static_view

    weights = np.random.default_rng(0).random((MEGABYTES * 250, 1000), "float32")
    exported = jax.export.export(jax.jit(lambda x: jnp.tanh(weights @ x) + jnp.tanh(weights @ x)))(np.ones(1000, "f"))
    run = ipyhlo.code_ir(exported, optimize="basic")
    peaks = {}

    assert sum(step.diff().removed for step in run.steps())
    peaks["diffs"] = peak(psutil.Process())

    reader = Reader(run)
    for stage in ("stablehlo", "hlo"):
        static_view.as_html(run._compilation, table.named(stage))
        for row in reader.view(stage).rows:
            reader.ask(protocol.GetDoc(row.after))
            reader.ask(protocol.GetDiff(row.before, row.after))
    reader.panel("Findings")
    peaks["the explorer"] = peak(psutil.Process())

    with tempfile.TemporaryDirectory() as folder:
        run.save(Path(folder, "report.html"))
    peaks["a report"] = peak(psutil.Process())
    workers = max(map(peak, psutil.Process().children()))
    print(json.dumps([run.steps()[0]._node.after.blob.size / 1e6, peaks, workers]))


def measure():
    text, peaks, workers = json.loads(
        subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, check=True).stdout
    )
    for name, megabytes in peaks.items():
        yield f"{MEGABYTES} MB of weights: kernel's peak, to {name} / IR text (MB)", megabytes, text, 5
    yield f"{MEGABYTES} MB of weights: largest worker's peak / IR text (MB)", workers, text, None


if __name__ == "__main__":
    kernel()
