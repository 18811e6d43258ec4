import re

from playwright.sync_api import expect

from course import have


def walk(reader):
    propagated = reader.explorer("propagated")
    propagated.click("Input")
    expect(propagated.lines("sdy.sharding")).to_have_text([re.compile(r'func.func.*\[\{"x"\}, \{\}\]')])
    propagated.click("Result")
    for op in ("dot_general", "tanh"):
        expect(propagated.lines(f"stablehlo.{op}")).to_contain_text('[{"x"}, {"y"}]')
    propagated.tab("Shardings")
    expect(propagated.panel).to_contain_text(re.compile("""P\\(['"]x['"], ['"]y['"]\\)"""))
    expect(propagated.panel.locator(".ih-tiles").first).to_be_visible()
    propagated.tab("XLA")
    propagated.click("spmd-partitioning")
    expect(propagated.code).to_contain_text("f32[64,16]")
    expect(propagated.lines(re.compile(r"f32\[32,4\].* tanh\("))).to_be_visible()

    summed = reader.explorer("summed")
    summed.tab("Collectives")
    expect(summed.panel).to_contain_text(re.compile("all-reduce.*sharded over y.*contracts"))
    expect(summed.panel).to_contain_text("jnp.tanh(a @ w)")
    expect(reader.output("by_hand = ")).to_contain_text(re.compile("all-reduce.*all-reduce", re.S))
    expect(reader.output("unknown = ")).to_contain_text(re.compile(r"permute', 4\).*all-gather', 4096", re.S))

    update = reader.explorer("update")
    update.tab("Collectives")
    expect(update.panel).to_contain_text(re.compile("all-gather.*one shard at a time"))
    expect(update.panel).to_contain_text("grid.at[5:1009].set(interior)")
    both = re.compile("all-gather.*all-gather.*collective-permute", re.S)
    expect(reader.output("rewritten = ")).to_contain_text(both if have("enzyme") else "Skipped")
