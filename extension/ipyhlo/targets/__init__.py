"""What XLA compiles for: this machine's CPU, an accelerator that is attached, or a GPU that is only described.

A target joins three things: the backend of its platform, the figures of its device, and whether that device is there.
Start at `target.py`. A new card is a row in `cards.py`. Nothing here imports JAX until it is called.
"""

from collections.abc import Sequence

from ipyhlo.targets.attached import AUTO, Attached, attached
from ipyhlo.targets.cards import CARDS
from ipyhlo.targets.described import Described
from ipyhlo.targets.target import Cpu, Device, Target

CPU: Target = Cpu("cpu", "cpu")
TARGETS: dict[str, Target] = {CPU.name: CPU} | {card.name: Described(card.name, "cuda", card) for card in CARDS}


def resolve(name: str, platform: str, device_ids: Sequence[int] = ()) -> Target:
    """The target of that name, or for auto, the backend of that platform which is present."""
    if name != AUTO:
        return TARGETS[name]
    return CPU if platform == CPU.platform else attached(platform, device_ids)


def recorded(platform: str, device: Device | None = None) -> Target:
    """What a file was compiled for. One that names no platform is taken for the CPU's."""
    return Attached(AUTO, platform, recorded=device or Device()) if platform else CPU
