import re

from playwright.sync_api import expect


def walk(reader):
    dense = reader.explorer("dense")
    dense.tab("Time")
    if reader.is_live:
        expect(dense.source).to_contain_text("Time (estimate)")
        dense.press("Measure it")
    expect(dense.panel).to_contain_text("It takes")
    for shown in ("hidden = x @ w", "compute-bound", "memory-bound"):
        expect(dense.panel).to_contain_text(shown)
        expect(reader.output("measured = ")).to_contain_text(shown)
    expect(reader.output("products = ")).to_contain_text(re.compile(r"0\.5 FLOPs per byte on paper, +0\.5 by XLA"))
    expect(reader.output("def least_seconds")).to_contain_text(re.compile(r"1: +10\.0 µs.*256: +11\.3 µs", re.S))
    expect(reader.output("estimate = ")).to_contain_text(
        re.compile("memory-bound, measured: False.*compute-bound", re.S)
    )
    expect(reader.output("left = ")).to_contain_text("2,149,580,800 against 4,194,304")
