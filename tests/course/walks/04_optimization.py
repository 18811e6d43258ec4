import re

from playwright.sync_api import expect

from course import have


def walk(reader):
    inlined = reader.explorer("inlined")
    inlined.click("inline")
    inlined.tab("After")
    expect(inlined.lines("stablehlo.sine")).to_have_count(2)
    expect(inlined.lines("call @")).to_have_count(0)

    ordered = reader.explorer("ordered")
    expect(reader.output("-o ordered")).to_contain_text(re.compile(r"cse,inline leaves 2\s*inline,cse leaves 1"))
    if reader.is_live:
        ordered.press("pipeline…")
        ordered.press("Move cse later")
        expect(ordered.root).to_have_attribute("data-cell", re.compile("inline,cse"))
        ordered.click("Result")
        expect(ordered.lines("stablehlo.sine")).to_have_count(1)
    expect(reader.output("repeats = ")).to_contain_text("[('dce', ")

    if not have("enzyme"):
        expect(reader.output("-o rewritten")).to_contain_text("make lab PYTHON=")
        return
    rewritten = reader.explorer("rewritten")
    rewritten.click("Input")
    expect(rewritten.lines("= stablehlo.")).to_contain_text(["transpose", "negate", "negate", "transpose", "sine"])
    rewritten.press("List the patterns that mattered")
    rewritten.click("involution_neg_simplify")
    expect(rewritten.lines("stablehlo.negate", "removed")).to_have_count(2)
    rewritten.click("transpose_transpose")
    expect(rewritten.lines("stablehlo.transpose", "removed")).to_have_count(1)
    expect(rewritten.lines("dims = [0, 1]")).to_be_visible()
    rewritten.click("transpose_is_reshape")
    expect(rewritten.lines("dims = [0, 1]", "removed")).to_be_visible()
    rewritten.click("Result")
    expect(rewritten.lines("= stablehlo.")).to_have_text([re.compile("sine")])
    expect(reader.output("for way in")).to_contain_text(
        re.compile(r"up \['stablehlo.transpose.*down \['stablehlo.sine", re.S)
    )
