import re

from playwright.sync_api import expect


def walk(reader):
    first = reader.explorer("first")
    first.click("Input")
    expect(first.lines("chlo.sinh")).to_have_count(2)
    first.lines("chlo.sinh").first.hover()
    expect(first.source.locator("mark")).to_have_text("jnp.sinh(x)")
    first.click("cse")
    expect(first.lines("chlo.sinh", "removed")).to_have_count(1)
    if reader.is_live:
        first.option("legalize_chlo_to_stablehlo").check()
        first.click("chlo-legalize-to-stablehlo")
        first.press("Copy cell")
        expect(first.notices).to_contain_text("Copied")
        assert "--at stablehlo:chlo-legalize-to-stablehlo" in reader.page.evaluate("navigator.clipboard.readText()")

    legal = reader.explorer("legal")
    expect(legal.lines("chlo.sinh", "removed")).to_have_count(1)
    for op in ("stablehlo.exponential", "stablehlo.select"):
        expect(legal.lines(op, "added").first).to_be_visible()

    compiled = reader.explorer("compiled")
    compiled.find("divide")
    expect(compiled.names.filter(has_text="fusion")).to_have_count(0)
    compiled.click("algsimp")
    expect(compiled.lines("divide(", "removed")).to_have_count(2)
    expect(compiled.lines("0.333333343", "added").first).to_be_visible()
    compiled.find("")
    compiled.click("cse")
    expect(compiled.code.locator(".ih-removed").first).to_be_visible()
    compiled.click("fusion")
    compiled.tab("Graph")
    expect(compiled.root.locator(".cluster")).to_have_count(1)
    expect(reader.output("for step in compiled.steps()")).to_contain_text(re.compile("beyond one sinh.*'multiply': 1"))
    if reader.is_live:
        compiled.row("algsimp").get_by_role("checkbox").click(modifiers=["Shift"])
        compiled.press("Did it change the answer?")
        expect(compiled.root).to_contain_text(re.compile(r"rounding only: .* of 1,024 elements differ, .*\(\d ulp\)"))
    expect(reader.output("without = ")).to_contain_text(re.compile(r"rounding only: .*\(\d ulp\)"))

    native = reader.explorer("native")
    expect(native.search("mulps").first).to_be_visible()
    expect(native.heading).to_contain_text(re.compile(r"Its vectors have \d+ bits"))
    expect(native.search("div").first).to_contain_text("div")
    expect(reader.output('alone.steps("native")')).to_contain_text("div")
