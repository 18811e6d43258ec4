import re

import jax
from playwright.sync_api import expect

from course import have


def walk(reader):
    expect(reader.output("def tiled_bytes")).to_contain_text(re.compile(r"takes +2\.67.*takes 42\.67", re.S))
    if have("cuda"):
        large = reader.explorer("large")
        expect(large.root).to_contain_text("with autotuning off. Nothing can run")
        large.tab("Findings")
        expect(large.panel).to_contain_text(re.compile(r"needs 1\d\d GiB on each device, which has 79\.1 GiB"))
        large.tab("Memory")
        expect(large.source.locator(".ih-row", has_text="jnp.tanh").locator(".ih-amount")).to_contain_text(
            re.compile(r"^7\d")
        )
        expect(large.panel).to_contain_text("saved for the backward pass 72 GiB")
        expect(reader.output("saving = ")).to_contain_text(re.compile(r"checkpoint +[3-5]\d GiB of 59"))

    interpreted = reader.explorer("interpreted")
    expect(interpreted.lines("f32[8,128] = mul")).to_be_visible()
    expect(interpreted.code).to_contain_text(re.compile(r"pallas_call.*grid=\(4, 2\)"))
    for shown in (
        "memref<8x128xf32, #tpu.memory_space<vmem>>",
        "vector<8x128xf32>",
        "arith.mulf",
        "arith.addf",
        "@transform_1",
    ):
        expect(reader.output("lowered = ")).to_contain_text(shown)
    expect(reader.output("rows=4, columns=64")).to_contain_text("divisible by 8 and 128")

    if not have("cuda"):
        expect(reader.output("-o on_gpu")).to_contain_text("make lab EXTRAS=cuda")
        return
    on_gpu = reader.explorer("on_gpu")
    if jax.__version_info__ >= (0, 12):
        on_gpu.press("List the passes that made this kernel")
        on_gpu.click("convert-triton-to-tritongpu")
        expect(on_gpu.search("sizePerThread").first).to_be_visible()
        expect(reader.output("spreading := ")).to_contain_text("blocked<{sizePerThread")
    on_gpu.tab("native")
    expect(on_gpu.search("%tid.x").first).to_be_visible()
