"""A tape is a jaxpr as plain data. A register machine runs it in the worker, one compiled op at a time."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ipyhlo import activity
from ipyhlo.errors import CompileError
from ipyhlo.jax_private import runtime
from ipyhlo.runtime import running
from ipyhlo.runtime.job import Job
from ipyhlo.steps.cache import Cache
from ipyhlo.worker import main

REDUCTIONS = frozenset(["reduce_sum", "reduce_prod", "reduce_max", "reduce_min"])
_REPORT_SECONDS = 0.1
_executables: Cache[Job, runtime.Loaded] = Cache(limit=1_000)


@dataclass(frozen=True, eq=False)
class Apply:
    """One op. `operands` are what its module takes: positions among the op's own, or arrays that it closes over."""

    primitive: str
    job: Job
    operands: tuple[int | np.ndarray, ...]
    axes: Any = None  # of a reduction or a product


@dataclass(frozen=True)
class Refuse:
    reason: str


@dataclass(frozen=True, eq=False)
class Constant:
    """A constant with a NaN or an infinity, which needs a source line. Others are in their slots from the start."""

    array: np.ndarray


@dataclass(frozen=True)
class Call:
    body: Block | None  # or None to pass the operands on


@dataclass(frozen=True)
class Branch:
    bodies: tuple[Block, ...]


@dataclass(frozen=True)
class While:
    test: Block
    body: Block
    test_constants: int
    body_constants: int


@dataclass(frozen=True)
class Scan:
    body: Block
    constants: int
    carried: int
    length: int
    is_reversed: bool


Action = Apply | Refuse | Constant | Call | Branch | While | Scan


@dataclass(frozen=True)
class Instruction:
    site: int  # the kernel's number for the equation
    action: Action
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    frees: tuple[int, ...] = ()
    primal: tuple[int, ...] = ()  # the slots that hold a result of a function which is being differentiated


@dataclass(frozen=True, eq=False)
class Block:
    """Values live in numbered slots, of which the arguments are the first."""

    slots: list[np.ndarray | None]
    instructions: list[Instruction]
    outputs: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Held:
    """An array on the host, with its copy on the device once it has one."""

    array: np.ndarray
    placed: Any = None
    marks: Any = None


class Machine:
    """A subclass watches the values by overriding `apply`, `constant`, `row`, `put_row` and `saw_primal`."""

    def __init__(self) -> None:
        self.stack: list[list[int]] = []  # the site of each instruction under way, with a loop's iteration or -1
        self._slots: dict[Block, list[Any]] = {}
        self._loaded: dict[Apply, runtime.Loaded] = {}
        self._done, self._reported = 0, time.monotonic()

    def run(self, block: Block, arguments: Sequence[Held]) -> list[Held]:
        main.start_running()
        with jax.enable_x64(True):  # the arrays already have the program's types
            return self._block(block, arguments)

    def _block(self, block: Block, arguments: Sequence[Held]) -> list[Held]:
        if block not in self._slots:
            self._slots[block] = [None if array is None else Held(array) for array in block.slots]
        slots = [*arguments, *self._slots[block][len(arguments) :]]
        frame = [0, -1]
        self.stack.append(frame)
        for instruction in block.instructions:
            frame[:] = instruction.site, -1
            results = self._act(instruction.action, [slots[at] for at in instruction.inputs])
            for at, result in zip(instruction.outputs, results):
                slots[at] = result
            for at in instruction.primal:
                self.saw_primal(slots[at])
            for at in instruction.frees:
                slots[at] = None
        self.stack.pop()
        self._report()
        return [slots[at] for at in block.outputs]

    def _act(self, action: Action, operands: list[Held]) -> list[Held]:
        match action:
            case Apply():
                self._done += 1
                self._report()
                return self.apply(action, operands)
            case Call(body):
                return self._block(body, operands) if body else operands
            case Constant(array):
                return [self.constant(array)]
            case Branch(bodies):
                return self._block(bodies[int(operands[0].array)], operands[1:])
            case While():
                return self._while(action, operands)
            case Scan():
                return self._scan(action, operands)
        raise CompileError(action.reason)

    def _report(self) -> None:
        if (now := time.monotonic()) - self._reported > _REPORT_SECONDS:
            self._reported = now
            runtime.release_spent()
            activity.report(f"Evaluating op by op: {self._done:,} ops so far")

    def _while(self, loop: While, operands: list[Held]) -> list[Held]:
        split, end = loop.test_constants, loop.test_constants + loop.body_constants
        carry, frame = operands[end:], self.stack[-1]
        frame[1] = 0
        while self._block(loop.test, operands[:split] + carry)[0].array:
            carry = self._block(loop.body, operands[split:end] + carry)
            frame[1] += 1
        return carry

    def _scan(self, loop: Scan, operands: list[Held]) -> list[Held]:
        end = loop.constants + loop.carried
        constants, carry, sliced = operands[: loop.constants], operands[loop.constants : end], operands[end:]
        stacked: list[Held] = []
        for at in range(loop.length)[:: -1 if loop.is_reversed else 1]:
            self.stack[-1][1] = at
            outputs = self._block(loop.body, constants + carry + [self.row(each, at) for each in sliced])
            carry, rows = outputs[: loop.carried], outputs[loop.carried :]
            stacked = stacked or [Held(np.empty((loop.length, *row.array.shape), row.array.dtype)) for row in rows]
            for whole, row in zip(stacked, rows):
                self.put_row(whole, at, row)
        return carry + stacked

    def apply(self, op: Apply, operands: list[Held]) -> list[Held]:
        if op not in self._loaded:
            self._loaded[op] = _executables.fetch(op.job, lambda: running.load(op.job))
        loaded = self._loaded[op]
        taken = [operands[each] if isinstance(each, int) else Held(each) for each in op.operands]
        if op.job.devices > 1 or any(loaded.input_memory_kinds):
            return [Held(np.asarray(out)) for out in runtime.run_executable(loaded, [each.array for each in taken])[0]]
        for each in taken:
            if each.placed is None:
                each.placed = runtime.on_its_device(loaded, each.array)
        outputs = runtime.run_on_one_device(loaded, [each.placed for each in taken])
        return [Held(np.asarray(output), output) for output in outputs]

    def constant(self, array: np.ndarray) -> Held:
        return Held(array)

    def row(self, whole: Held, at: int) -> Held:
        return Held(whole.array[at, ...])

    def put_row(self, whole: Held, at: int, row: Held) -> None:
        whole.array[at] = row.array

    def saw_primal(self, value: Held) -> None:
        pass


class _Digesting(Machine):
    def __init__(self) -> None:
        super().__init__()
        self.digests: set[bytes] = set()

    def apply(self, op: Apply, operands: list[Held]) -> list[Held]:
        outputs = super().apply(op, operands)
        self.digests.update(digest(output.array) for output in outputs)
        return outputs


def digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def digests(block: Block, arguments: list[np.ndarray]) -> set[bytes]:
    """The digest of every value that an op makes."""
    machine = _Digesting()
    machine.run(block, list(map(Held, arguments)))
    return machine.digests


def evaluate(block: Block, arguments: list[np.ndarray]) -> list[np.ndarray]:
    return [np.array(output.array) for output in Machine().run(block, list(map(Held, arguments)))]
