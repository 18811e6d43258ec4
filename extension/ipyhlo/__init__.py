"""See what the compiler does to a JAX program, pass by pass. In a notebook, start with `%load_ext ipyhlo`.

Names are imported on first use, so that loading the extension does not wait for JAX.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ipyhlo.errors import CompileError, OptionError
from ipyhlo.jaxlib_private import registrations

if TYPE_CHECKING:
    from ipyhlo.analysis.blame.blame import Blame
    from ipyhlo.analysis.blame.rewritten import Rewrite
    from ipyhlo.analysis.communication.collectives import Collective, Collectives, Transfer
    from ipyhlo.analysis.communication.shardings import Sharding, Shardings
    from ipyhlo.analysis.compare.buffer_changes import BufferChange
    from ipyhlo.analysis.compare.comparison import Comparison
    from ipyhlo.analysis.findings.finding import Finding, Findings
    from ipyhlo.analysis.findings.result_check import ResultCheck
    from ipyhlo.analysis.memory.buffers import Buffer
    from ipyhlo.analysis.memory.peak_memory import Memory, Moment
    from ipyhlo.analysis.nan.first_nan import FirstNan
    from ipyhlo.analysis.numerics.distances import Distance
    from ipyhlo.analysis.numerics.first_difference import Difference
    from ipyhlo.analysis.time.profile import LineTime, Profile
    from ipyhlo.analysis.time.roofline import OpTime
    from ipyhlo.api import code_hlo, code_ir, code_jaxpr, code_llvm, code_mhlo, code_native, code_xla, compare
    from ipyhlo.capturing.compiles import Compile, Compiles, capture
    from ipyhlo.ir.diff.diff import Diff
    from ipyhlo.ir.model import Source
    from ipyhlo.passes.registry import register_pass
    from ipyhlo.run import Reduced, Run
    from ipyhlo.steps.node import PassId
    from ipyhlo.steps.result import Cost, Failure
    from ipyhlo.steps.step import Step

__all__ = [
    "Blame",
    "Buffer",
    "BufferChange",
    "Collective",
    "Collectives",
    "Comparison",
    "Compile",
    "CompileError",
    "Compiles",
    "Cost",
    "Diff",
    "Difference",
    "Distance",
    "Failure",
    "Finding",
    "Findings",
    "FirstNan",
    "LineTime",
    "Memory",
    "Moment",
    "OpTime",
    "OptionError",
    "PassId",
    "Profile",
    "Reduced",
    "ResultCheck",
    "Rewrite",
    "Run",
    "Sharding",
    "Shardings",
    "Source",
    "Step",
    "Transfer",
    "capture",
    "code_hlo",
    "code_ir",
    "code_jaxpr",
    "code_llvm",
    "code_mhlo",
    "code_native",
    "code_xla",
    "compare",
    "register_pass",
]
_HOMES = {  # of what is not in api
    "Blame": "analysis.blame.blame",
    "Buffer": "analysis.memory.buffers",
    "BufferChange": "analysis.compare.buffer_changes",
    "Collective": "analysis.communication.collectives",
    "Collectives": "analysis.communication.collectives",
    "Comparison": "analysis.compare.comparison",
    "Compile": "capturing.compiles",
    "Compiles": "capturing.compiles",
    "Cost": "steps.result",
    "Diff": "ir.diff.diff",
    "Difference": "analysis.numerics.first_difference",
    "Distance": "analysis.numerics.distances",
    "Failure": "steps.result",
    "Finding": "analysis.findings.table",
    "Findings": "analysis.findings.table",
    "FirstNan": "analysis.nan.first_nan",
    "LineTime": "analysis.time.profile",
    "Memory": "analysis.memory.peak_memory",
    "Moment": "analysis.memory.peak_memory",
    "OpTime": "analysis.time.profile",
    "PassId": "steps.node",
    "Profile": "analysis.time.profile",
    "Reduced": "run",
    "ResultCheck": "analysis.findings.result_check",
    "Rewrite": "analysis.blame.rewritten",
    "Run": "run",
    "Sharding": "analysis.communication.shardings",
    "Shardings": "analysis.communication.shardings",
    "Source": "ir.model",
    "Step": "steps.step",
    "Transfer": "analysis.communication.collectives",
    "capture": "capturing.compiles",
    "register_pass": "passes.registry",
}

registrations.watch()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ipyhlo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ipyhlo.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import ipyhlo_magics

    ipyhlo_magics.register(shell)
