"""Print the peak of memory() beside XProf's. It needs `pip install xprof`, which the project does not depend on."""

import json
import os
import tempfile
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
from xprof.convert import raw_to_tool_data

import ipyhlo
import models

MIB = 1 << 20


def by_xprof(function, arguments):
    compiled = function.lower(*arguments).compile()
    name = compiled.as_text().split()[1].rstrip(",")
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(compiled(*arguments))
        spaces = list(map(str, Path(folder).rglob("*.xplane.pb")))
        raw_to_tool_data.xspace_to_tool_names(spaces)  # this writes out each module
        modules = [file.name.removesuffix(".hlo_proto.pb") for file in Path(folder).rglob(f"{name}(*.hlo_proto.pb")]
        options = {"module_name": max(modules, key=lambda each: int(each[len(name) + 1 : -1])), "memory_space": "0"}
        return json.loads(raw_to_tool_data.xspace_to_tool_data(spaces, "memory_viewer", options)[0])


def main():
    print(f"{'MiB':12} {'peak_bytes':>10} {'XProf peak':>10} {'ratio':>7} {'gaps':>7} {'XProf allocated':>16}")
    for name, make in models.PROGRAMS.items():
        function, arguments = make()
        function = function if hasattr(function, "lower") else jax.jit(function)
        ours = ipyhlo.code_xla(function)(*arguments).memory()
        theirs = by_xprof(function, arguments)
        peak, allocated = theirs["peakHeapMib"], theirs["totalBufferAllocationMib"]
        ratio, gaps = ours.peak_bytes / MIB / peak, ours.gap_bytes / MIB
        print(f"{name:12} {ours.peak_bytes / MIB:10.3f} {peak:10.3f} {ratio:7.4f} {gaps:7.3f} {allocated:16.3f}")


if __name__ == "__main__":
    main()
