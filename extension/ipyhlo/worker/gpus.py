"""GPUs that XLA can compile for without their being present, described by their makers' public figures."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from ipyhlo import cuda

NO_CUDA = (
    'It needs XLA\'s GPU compiler: run `pip install ".[cuda]"` in your clone of ipyhlo, which installs the '
    "ipyhlo[cuda] extra (about 0.7 GB, Linux only), and restart the kernel."
)


@dataclass(frozen=True)
class Card:
    name: str
    capability: int
    cores: int
    units_per_core: int
    shared_kib_per_core: int
    l2_mib: int
    gigahertz: float
    gigabytes_per_second: int


CARDS = {
    "a100": Card("NVIDIA A100-SXM4-80GB", 8, 108, 64, 164, 40, 1.41, 2039),
    "h100": Card("NVIDIA H100 80GB HBM3", 9, 132, 128, 228, 50, 1.98, 3350),
}


def has_compiler() -> bool:
    return any(name.endswith("-plugin") for name in cuda.installed())


@functools.lru_cache(maxsize=8)
def absent_devices(target: str, count: int) -> list[Any]:
    from jax.experimental import topologies

    card = CARDS[target]
    description = f"""
        platform_name: "CUDA"
        device_description_str: "{card.name}"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {card.capability} minor: 0 }}
            core_count: {card.cores}
            fpus_per_core: {card.units_per_core}
            clock_rate_ghz: {card.gigahertz}
            device_memory_size: {80 << 30}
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
    return topologies.get_topology_desc(target, "cuda", target_config=description, topology=f"1x1x{count}").devices
