import re

from playwright.sync_api import expect

from course import have


def walk(reader):
    kernel = reader.explorer("kernel")
    kernel.tab("After")
    expect(kernel.search("x float>").first).to_be_visible()
    expect(kernel.search("fmul").nth(1)).to_be_attached()
    kernel.press("List the passes that made this kernel")
    expect(kernel.names.filter(has_text="InstCombinePass").first).to_be_attached()
    expect(reader.output("inside = ")).to_contain_text(
        re.compile("vector of floats is .*(vector|unroll)", re.IGNORECASE)
    )

    assembly = reader.explorer("assembly")
    expect(assembly.heading).to_contain_text(re.compile(r"hot loop has \d+ of its \d+ instructions: \d+ vmov"))
    expect(assembly.code.locator(".ih-loop").first).to_be_attached()
    assembly.lines(re.compile(r"vfmadd\d+ps")).first.locator(".ih-t-op").click()
    expect(assembly.detail).to_contain_text(re.compile("multipl", re.IGNORECASE))
    expect(reader.output("trips = ")).to_contain_text(
        re.compile(r"\d+ instructions of arithmetic.*at most [\d,]+", re.S)
    )

    dense = reader.explorer("dense")
    expect(dense.names).to_have_count(2)
    dense.names.first.click()
    expect(dense.root.locator(".ih-main")).to_contain_text("library call")
    dense.names.last.click()
    expect(dense.search("div").first).to_be_visible()
    expect(dense.search("call")).to_have_count(0)

    if not have("cuda"):
        expect(reader.output("-o ptx")).to_contain_text("make lab EXTRAS=cuda")
        return
    ptx = reader.explorer("ptx")
    expect(ptx.root).to_contain_text("Nothing can run")
    expect(ptx.heading).to_contain_text("It has no loop")
    expect(ptx.search("%tid.x").first).to_be_visible()
