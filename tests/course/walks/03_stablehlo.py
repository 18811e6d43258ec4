import re

from playwright.sync_api import expect


def walk(reader):
    dense = reader.explorer("dense")
    expect(dense.lines("= stablehlo.")).to_have_count(5)
    expect(dense.lines("%0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0]")).to_be_visible()
    expect(dense.lines("broadcast_in_dim")).to_contain_text(["-> tensor<1x4xf32>", "-> tensor<2x4xf32>"])
    dense.code.locator('[data-value="%0"]').first.click()
    expect(dense.detail).to_contain_text(re.compile(r"defined on line \d and has 1 use"))
    dense.code.locator(".ih-t-op", has_text="stablehlo.add").click()
    expect(dense.detail).to_contain_text(re.compile("Adds|sum", re.IGNORECASE))

    loop = reader.explorer("loop")
    expect(loop.code).to_contain_text(re.compile(r"stablehlo.while\(%iterArg.*cond \{.*do \{"))
    loop.tab("Graph")
    expect(loop.root.locator(".cluster", has_text="while").first).to_be_visible()

    expanded = reader.explorer("expanded")
    for op in ("stablehlo.select", "exponential_minus_one"):
        expect(expanded.lines(op, "added").first).to_be_visible()
    expect(reader.output("mine.execute")).to_contain_text("[ 0. ")
    expect(reader.output("except ipyhlo.CompileError")).to_contain_text(
        re.compile(r"'stablehlo.add' op requires.*\^", re.S)
    )
