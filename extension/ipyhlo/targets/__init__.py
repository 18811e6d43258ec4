"""What XLA compiles for. Nothing here imports JAX until it is called."""

from __future__ import annotations

from collections.abc import Sequence

from ipyhlo.targets.attached import attached
from ipyhlo.targets.cards import CARDS
from ipyhlo.targets.cpu import Cpu
from ipyhlo.targets.target import Target

AUTO = "auto"
CPU: Target = Cpu()
TARGETS: dict[str, Target] = {target.name: target for target in (CPU, *CARDS)}


def resolve(name: str, platform: str, device_ids: Sequence[int] = ()) -> Target:
    """The target of that name, or for auto, the backend of that platform which is present."""
    if name != AUTO:
        return TARGETS[name]
    return CPU if platform == CPU.platform else attached(platform, device_ids)
