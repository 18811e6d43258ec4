"""`make bench`: print each ratio beside its target. docs/internals/performance.md has the method."""

import argparse
import os

os.environ["JAX_PLATFORMS"] = "cpu"

import answers
import capturing
import cures
import in_browser
import in_kernel
import inside
import large_weights
import modules
import nans
import sweeps
import traces


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--layers", type=int, nargs="*", default=[12, 120])
    groups = [
        "start",
        "kernel",
        "stream",
        "answers",
        "modules",
        "report",
        "capture",
        "nans",
        "inside",
        "weights",
        "browser",
        "flame",
        "traces",
        "profiled",
        "watch",
        "sweep",
        "largest",
        "cures",
        "tune",
    ]
    parser.add_argument("--only", choices=groups)
    chosen = parser.parse_args()
    groups = [in_kernel.starting()] if chosen.only in (None, "start") else []
    if chosen.only in (None, "kernel"):  # small programs first: what a large one leaves in memory would hide a leak
        groups += [in_kernel.on_small_programs(), *(in_kernel.on_gpt2(layers) for layers in chosen.layers)]
    if chosen.only in (None, "stream"):
        groups += [in_kernel.streaming(layers) for layers in chosen.layers]
    if chosen.only in (None, "modules"):
        groups += [modules.measure(layers) for layers in chosen.layers]
    if chosen.only in (None, "answers"):
        groups += [answers.on_gpt2(layers) for layers in chosen.layers]
    if chosen.only in (None, "report"):
        groups.append(in_kernel.reporting())
    if chosen.only in (None, "capture"):
        groups += [capturing.on_small_programs(), *(capturing.on_gpt2(layers) for layers in chosen.layers)]
    if chosen.only in (None, "nans"):
        groups.append(nans.measure())
    if chosen.only in (None, "inside"):
        groups.append(inside.measure(chosen.layers))
    if chosen.only in (None, "weights"):
        groups.append(large_weights.measure())
    if chosen.only in (None, "browser"):
        groups.append(in_browser.measure())
    if chosen.only in (None, "flame"):
        groups += [in_browser.zooming(layers) for layers in chosen.layers]
    others = {"traces": traces.opening, "profiled": traces.profiling, "watch": traces.watching}
    others |= {"sweep": sweeps.measure, "largest": sweeps.compiles, "cures": cures.measure, "tune": cures.tuning}
    for name, measure in others.items():
        groups += [measure()] if chosen.only in (None, name) else []
    for group in groups:
        for name, measured, baseline, target in group:
            ratio = measured / baseline
            verdict = "" if target is None else f"target {target:g}: {'ok' if ratio <= target else 'MISSED'}"
            print(f"{name:76} {ratio:7.3f}  ({measured:.4g} / {baseline:.4g})  {verdict}", flush=True)


if __name__ == "__main__":
    main()
