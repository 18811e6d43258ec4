"""GPUs that XLA can compile for without their being present, described by their makers' public figures."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass
from typing import Any

from ipyhlo.targets import cuda_plugin
from ipyhlo.targets.gpu import Gpu
from ipyhlo.targets.peaks import Peaks
from ipyhlo.targets.target import Flags


@dataclass(frozen=True)
class Card(Gpu):
    name: str
    model: str
    capability: tuple[int, int]
    cores: int
    units_per_core: int
    shared_kib_per_core: int
    l2_mib: int
    gigahertz: float
    gigabytes_per_second: int
    memory_gib: int
    matrix_teraflops: float = 0.0  # dense, at 16 bits

    platform = "cuda"
    can_execute = False
    needs_hardware = False

    @property
    def capacity_bytes(self) -> int:
        return self.memory_gib << 30

    @property
    def peaks(self) -> Peaks:
        flops = 2e9 * self.cores * self.units_per_core * self.gigahertz  # a fused multiply-add counts as two
        return Peaks(f"the {self.name.upper()}", self.gigabytes_per_second * 1e9, flops, self.matrix_teraflops * 1e12)

    @property
    def caveat(self) -> str:
        return f"Compiled for a description of the {self.name.upper()}, with autotuning off. Nothing can run."

    def missing(self) -> str:
        return cuda_plugin.mismatch() if cuda_plugin.has_compiler() else cuda_plugin.NOT_INSTALLED

    def flags(self, fastmath: bool) -> Flags:
        return {"xla_gpu_autotune_level": 0, **super().flags(fastmath)}  # autotuning runs kernels

    def devices(self, count: int, in_client: int) -> list[Any]:
        return _described(self, count)


CARDS = (
    Card("a100", "NVIDIA A100-SXM4-80GB", (8, 0), 108, 64, 164, 40, 1.41, 2039, 80, 312),
    Card("h100", "NVIDIA H100 80GB HBM3", (9, 0), 132, 128, 228, 50, 1.98, 3350, 80, 989),
)


def peaks_of(model: str) -> Peaks:
    """For a card as its driver names it. One that the table lacks gets the first one's, and says so."""
    for card in CARDS:
        if card.name in re.findall(r"[a-z0-9]+", model.lower()):
            return card.peaks
    known = CARDS[0].peaks
    return dataclasses.replace(known, device=f"{known.device}, for want of this device's own")


@functools.lru_cache(maxsize=8)
def _described(card: Card, count: int) -> list[Any]:
    from jax.experimental import topologies

    description = f"""
        platform_name: "CUDA"
        device_description_str: "{card.model}"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {card.capability[0]} minor: {card.capability[1]} }}
            core_count: {card.cores}
            fpus_per_core: {card.units_per_core}
            clock_rate_ghz: {card.gigahertz}
            device_memory_size: {card.capacity_bytes}
            memory_bandwidth: {card.gigabytes_per_second * 10**9}
            l2_cache_size: {card.l2_mib << 20}
            shared_memory_per_core: {card.shared_kib_per_core << 10}
            shared_memory_per_block_optin: {(card.shared_kib_per_core - 1) << 10}
            shared_memory_per_block: {48 << 10}
            threads_per_warp: 32
            threads_per_block_limit: 1024
            threads_per_core_limit: 2048
            registers_per_block_limit: 65536
            registers_per_core_limit: 65536
            block_dim_limit_x: {2**31 - 1}
            block_dim_limit_y: 65535
            block_dim_limit_z: 65535
        }}"""
    return topologies.get_topology_desc(card.name, "cuda", target_config=description, topology=f"1x1x{count}").devices
