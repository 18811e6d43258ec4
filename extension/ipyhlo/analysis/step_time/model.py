"""The model for one compiled program: what each of its ops costs on its target, and how far to believe that."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ipyhlo import targets
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.step_time import gpu, network, overlap, split_products
from ipyhlo.analysis.step_time.cpu import Cpu
from ipyhlo.analysis.step_time.network import Transfer
from ipyhlo.analysis.step_time.roofline import Limits
from ipyhlo.analysis.step_time.split_products import Split
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import collectives, forms, sharding
from ipyhlo.ir.hlo.cost_analysis import Meter, Work
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.schedule import FUSIONS, is_holder, is_one_kernel, kernels
from ipyhlo.programs.capabilities import Has
from ipyhlo.targets.peaks import Peaks

# `tests/benchmarks/step_time.py` measures these, and docs/internals/estimates.md has its table.
_ERROR_ON_A_GPU = "For seven training steps that others measured on GPUs, such estimates were 1 to 30% too short."
_ERROR_ON_A_CPU = "Such estimates were within 1.5 times for nine of ten varied programs, and within 4 for single ops."
NETWORK, HOST = "network", "host"  # the streams beside the main one


class Price(NamedTuple):
    """Of one run of an op."""

    work: Work
    limits: Limits
    seconds: float = 0.0
    stream: str = ""
    transfer: Transfer | None = None


class Model:
    def __init__(self, compilation: Compilation, flow: Flow, meter: Meter) -> None:
        self._flow, self._meter = flow, meter
        is_on_a_cpu = compilation.target == targets.CPU
        self._cpu = Cpu(flow, meter, peak_memory.allocations(compilation) or ()) if is_on_a_cpu else None
        self.peaks = self._cpu.peaks if self._cpu else compilation.target.device.peaks
        self._devices_per_host = compilation.options.devices_per_host
        self._ids = compilation.lowering.device_ids if Has.MODULE in compilation.program.has else ()
        self._prices: dict[int, Price] = {}

    def price(self, at: int) -> Price:
        """On a device whose figures are unknown, it has only the work."""
        if at not in self._prices:
            self._prices[at] = self._priced(at)
        return self._prices[at]

    def _priced(self, at: int) -> Price:
        work, peaks = self._work(at), self.peaks
        if not peaks or not (work.bytes or work.flops):
            return Price(work, Limits())
        collective = self._collective_in(at)
        if self._cpu:
            limits, seconds = self._cpu.limits(work), self._cpu.seconds(at, work)
            if collective is None:
                return Price(work, limits, seconds)
            return Price(work, limits._replace(network=limits.memory), seconds, NETWORK)
        limits, seconds = gpu.limits(work, peaks), self._on_a_gpu(at, work, peaks)
        if collective is None or not peaks.link_bytes_per_second:
            is_beside = work.host_bytes and self._is_asynchronous(at)
            return Price(work, limits, seconds, HOST if is_beside else "")
        kind, sent = collectives.kind_of(self._flow.ops[collective]), collectives.bytes_sent(self._flow, collective)
        transfer = network.transfer(kind, sent, self._hosts(collective), peaks)
        limits = limits._replace(network=transfer.at_the_peak, latency=transfer.latency)
        return Price(work, limits, max(seconds, transfer.seconds), NETWORK, transfer)

    def _is_asynchronous(self, at: int) -> bool:
        ops, callers = self._flow.ops, self._flow.callers.get(self._flow.ops[at].parent, ())
        return ops[at].name.endswith("-start") or any(ops[each].name == "async-start" for each in callers)

    def _on_a_gpu(self, at: int, work: Work, peaks: Peaks) -> float:
        if not (split := self._splits.get(at)):
            return gpu.seconds(work, peaks)
        whole = work._replace(bytes=max(work.bytes - split.parts_bytes, 0), written_bytes=0)
        return gpu.seconds(whole, peaks) - (gpu.LAUNCH_SECONDS if at == split.sum else 0)

    @functools.cached_property
    def _splits(self) -> dict[int, Split]:
        found = split_products.among(self._flow, self.kernels())
        with_products = (each for each in found if self._meter.of_op(each.product).matrix_flops)
        return {at: each for each in with_products for at in (each.product, each.sum)}

    def _work(self, at: int) -> Work:
        if not is_one_kernel(self._flow, at):
            return self._meter.of_op(at)
        meter, scope = self._meter, self._flow.ops[at].callees[0]
        return meter.of_computation(scope, unroll=True) or meter.of_computation(scope, unroll=False) or Work()

    def _collective_in(self, at: int) -> int | None:
        op = self._flow.ops[at]
        inside = self._flow.body(op.callees[0]) if op.name in FUSIONS else [at]
        return next((each for each in inside if collectives.kind_of(self._flow.ops[each])), None)

    def _hosts(self, at: int) -> list[list[int]]:
        """Hosts hold consecutive devices. XLA knows a device by its place in the mesh."""
        groups = sharding.groups(self._flow.ops[at], *forms.devices(self._flow.listing.lines[0]))
        ids = dict(enumerate(self._ids))
        return [[ids.get(place, place) // self._devices_per_host for place in group] for group in groups]

    @functools.cached_property
    def _of_kernels(self) -> dict[int, Price]:
        return {at: self.price(at) for at in self.kernels()}

    @functools.cached_property
    def hidden_shares(self) -> dict[int, float]:
        """For each collective, and each copy to or from the host, the share of its time that other work hides."""
        streams = {at: price.stream for at, price in self._of_kernels.items() if price.stream}
        seconds = {at: price.seconds for at, price in self._of_kernels.items()}
        beside = overlap.hidden_shares(self._flow, seconds, streams) if streams else {}
        free = {NETWORK: 1 - network.SHARE_OF_THE_CORES, HOST: 1.0}
        return {at: share * free[streams[at]] for at, share in beside.items()}

    def seconds(self, scope: int | None = None) -> float:
        """Of all runs of the program, or of one of its computations. What is unknown counts as once."""
        return sum(map(self.exposed_seconds_of, self.kernels(scope)))

    def exposed_seconds_of(self, at: int) -> float:
        """The part of `seconds_of` that no other work hides."""
        return self.seconds_of(at) * (1 - self.hidden_shares.get(at, 0))

    def seconds_of(self, at: int) -> float:
        """Of all runs of a kernel."""
        op = self._flow.ops[at]
        if is_one_kernel(self._flow, at):
            return self.seconds(op.callees[0])
        return self.price(at).seconds * (self._flow.runs(op.parent, guess=True) or 0)

    def kernels(self, scope: int | None = None) -> list[int]:
        return [at for at in kernels(self._flow, scope) if not is_holder(self._flow, at)]

    @property
    def error(self) -> str:
        return _ERROR_ON_A_CPU if self._cpu else _ERROR_ON_A_GPU

    def assumptions(self) -> Iterator[str]:
        assert self.peaks
        if self._cpu:
            yield f"Its rates were measured on {self.peaks}."
            return
        yield f"Its rates are shares of the peaks of {self.peaks}."
        if transfers := [price.transfer for price in self._of_kernels.values() if price.transfer]:
            links, between = self.peaks.link_bytes_per_second / 1e9, self.peaks.network_bytes_per_second / 1e9
            yield f"Collectives overlap compute as XLA scheduled them, over links of {links:,.0f} GB/s."
            if any(each.leaves_the_host for each in transfers):
                yield (
                    f"With devices_per_host={self._devices_per_host}, some cross a network, taken to give each GPU "
                    f"{between:,.3g} GB/s."
                )
