"""The records of a stored file. A released field keeps its name and meaning; see docs/reference/formats.md."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ipyhlo.steps.blob import Blob
from ipyhlo.steps.node import Kind, PassId
from ipyhlo.steps.result import Cost
from ipyhlo.stored.call_facts import Facts
from ipyhlo.targets.peaks import Peaks

Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0)]
Line = tuple[str, int]  # a file, and a number in it

Origin = Literal["jit", "ir", "dump folder", "hlo as it is"]


class Record(Struct, omit_defaults=True):
    pass


class Value(Record):
    """An array, without its numbers."""

    name: str
    shape: tuple[Count, ...]
    dtype: str
    is_weak: bool = False
    is_donated: bool = False
    digest: str = ""  # of a constant's numbers, if they were at hand
    read_at: tuple[Line, ...] = ()  # a constant's first use, and its callers


class Details(Record):
    """What goes with a module. A model has thousands of values, so these are kept as a text of JSON."""

    parameters: list[Value]
    outputs: list[Value]
    constants: list[Value] = []  # the arrays that the function closed over
    hoisted: list[Value] = []  # what the module takes besides parameters
    inputs: list[Count] = []  # the module's own, by position among the hoisted values and then the parameters
    platform: str = ""
    is_for_any_platform: bool = False
    settings: dict[str, Any] = {}  # as in a reproducer, with its jax_config
    host_devices: Count = 0
    device_ids: tuple[int, ...] = ()
    meshes: tuple[tuple[tuple[str, Count], ...], ...] = ()
    unrunnable: str = ""
    calling_lines: list[Line] = []
    call: Facts | None = None
    notes: list[str] = []
    may_lack_constants: bool = False
    hlo_passes: list[str] = []  # the names of those that were registered with JAX
    kind: str = ""  # what a read-only program is, if not what its origin says


class Program(Record):
    name: str
    origin: Origin
    stage: str  # that it enters at
    details: Blob
    module: Blob | None  # MLIR; none if it is read-only, or if it did not lower
    jax: str  # the version that traced and lowered it
    xla_flags: str = ""  # the XLA_FLAGS of that process


class Snapshot(Struct, frozen=True, omit_defaults=True):
    language: Literal["jaxpr", "mlir", "hlo", "llvm", "asm"]
    text: Blob
    located: Blob | None = None
    stacks: Blob | None = None


class Step(Record):
    id: PassId
    kind: Kind
    before: Snapshot
    after: Snapshot
    seconds: Seconds = 0.0
    pipeline: str = ""
    note: str = ""
    instruction: str = ""
    has_rewrites: bool = False


class Failure(Record):
    pass_name: str
    message: str
    stage: str
    site: Literal["input", "pass", "output"]
    timed_out: bool = False


class Stage(Record):
    steps: list[Step]
    initial: Snapshot | None = None
    final: Snapshot | None = None
    failure: Failure | None = None
    seconds: Seconds = 0.0
    warnings: tuple[tuple[str, PassId | None], ...] = ()
    names: tuple[str, ...] = ()
    cost: Cost = Cost()
    buffers: Blob | None = None


class Pass(Record):
    name: str
    settings: str = ""
    group: str = ""
    patterns: tuple[str, ...] = ()


class Device(Record):
    capacity_bytes: Count | None
    peaks: Peaks | None
    limit_bytes: Count | None = None  # without it, the capacity is the limit


Kernel = tuple[str, Seconds]
Talks = dict[str, tuple[Seconds, Seconds]]  # each collective's time, and the part that no compute hides
Slice = tuple[int, int, str, str, str]  # a start and an end in nanoseconds, an op, a kernel and a stream


class OpTime(Record):
    name: str
    seconds: Seconds
    hidden_seconds: Seconds = 0.0
    runs: Count = 1
    kernels: list[Kernel] = []


class DeviceTime(Record):
    """The medians of its calls."""

    name: str
    calls: Count
    seconds: Seconds
    compute_seconds: Seconds
    communication_seconds: Seconds


class Timing(Record):
    """What a trace says of one program. Times are the means of one call on one device."""

    calls: Count  # the whole ones; with none, the times are of a part of one
    seconds: Seconds
    busy_seconds: Seconds
    least_seconds: Seconds
    most_seconds: Seconds
    ops: list[OpTime]
    unmatched: list[Kernel]
    collectives: Talks
    communication_seconds: Seconds
    exposed_seconds: Seconds
    devices: list[DeviceTime]
    shown_device: str
    slices: list[Slice]  # of a typical call on that device
    cut_calls: Count = 0
    has_command_buffers: bool = False
    notes: list[str] = []

    @property
    def device_seconds(self) -> float:
        return self.calls * self.busy_seconds


class Trace(Record):
    """Times are the means over the devices, each from its first program to its last."""

    devices: list[str]
    seconds: Seconds = 0.0
    idle_seconds: Seconds = 0.0
    outside_seconds: Seconds = 0.0  # in work that belongs to no program
    steady_idle: Seconds | None = None  # the share from one call of the heaviest program to the next
    notes: list[str] = []


class Run(Record):
    program: Program
    versions: dict[str, str]  # of the process that compiled the stages
    entry: str = "code_xla"
    options: dict[str, Any] = {}
    passes: list[Pass] = []  # the MLIR passes that the options stood for, with those that were off
    stages: dict[str, Stage] = {}
    device: Device | None = None
    timing: Timing | None = None


class Compile(Record):
    name: str
    function: str  # equal for compiles of one function
    stack: tuple[Line, ...]  # the user's call, and its callers
    run: Run | None
    why_no_run: str = ""
    seconds: Seconds = 0.0
    trace_seconds: Seconds = 0.0
    is_eager: bool = False
    is_cache_hit: bool = False
    failure: str = ""
    since: Count | None = None  # the nearest earlier compile of the function
    changes: str = ""
    cures: list[str] = []
    module_id: int | None = None  # XLA's, if the capture was profiled

    @property
    def timing(self) -> Timing | None:
        return self.run.timing if self.run else None


class Capture(Record):
    compiles: list[Compile]
    unlisted: Count = 0  # those past the limit
    unlisted_seconds: Seconds = 0.0
    trace: Trace | None = None  # with one, the compiles are programs, in the order of their time


class Contents(Record):
    """It has a run or a capture."""

    sources: dict[str, str]  # by file; the lines that nothing needs are blank
    run: Run | None = None
    capture: Capture | None = None
