"""A GPU that is not there. XLA compiles for a description of it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from ipyhlo.targets import cuda_description, cuda_plugin
from ipyhlo.targets.backends import Flags
from ipyhlo.targets.cards import Card, allocatable
from ipyhlo.targets.target import Device, Target


@dataclass(frozen=True)
class Described(Target):
    can_execute = False

    card: Card

    @property
    def device(self) -> Device:
        return Device(self.card.capacity_bytes, allocatable(self.card.capacity_bytes), self.card.peaks)

    @property
    def caveat(self) -> str:
        return f"Compiled for a description of the {self.name.upper()}, with autotuning off. Nothing can run."

    def missing(self) -> str:
        return cuda_plugin.mismatch() if cuda_plugin.has_compiler() else cuda_plugin.NOT_INSTALLED

    def flags(self, fastmath: bool) -> Flags:
        return {"xla_gpu_autotune_level": 0, **super().flags(fastmath)}  # autotuning runs kernels

    def devices(self, count: int, in_client: int) -> list[Any]:
        return _described(self.card, count)


@functools.lru_cache(maxsize=8)
def _described(card: Card, count: int) -> list[Any]:
    from jax.experimental import topologies

    describe = functools.partial(topologies.get_topology_desc, card.name, "cuda", topology=f"1x1x{count}")
    try:
        return describe(target_config=cuda_description.text(card)).devices
    except RuntimeError:
        return describe(target_config=cuda_description.text(card, for_an_old_xla=True)).devices
