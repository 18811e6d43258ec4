"""The most that a device can do in a second, which is what estimates of time are made from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Peaks:
    device: str  # as in "an H100"
    bytes_per_second: float
    flops: float  # of plain float32 arithmetic
    matrix_flops: float = 0.0  # of dense 16-bit products, if it has units for them

    def flops_of_products(self, bits: int) -> float:
        """Matrix units take float32 as TF32, at half the rate of 16 bits, and 8 bits at twice."""
        if not self.matrix_flops or bits > 32:
            return self.flops
        return self.matrix_flops * 16 / max(bits, 8)

    def __str__(self) -> str:
        matrices = f", {self.matrix_flops / 1e12:.0f} TFLOP/s in 16-bit products" if self.matrix_flops else ""
        plain = f"{self.flops / 1e12:.1f} TFLOP/s" if self.flops >= 1e12 else f"{self.flops / 1e9:.0f} GFLOP/s"
        return f"{self.device} ({plain}{matrices}, {self.bytes_per_second / 1e9:,.0f} GB/s)"
