import re

from playwright.sync_api import expect


def walk(reader):
    model = reader.explorer("model")
    expect(reader.output("products = ")).to_contain_text("39 matrix products")
    softmax = model.source.locator(".ih-row", has_text="jax.nn.softmax")
    softmax.click()
    expect(model.row("fusion")).to_have_class(re.compile("ih-touch"))
    model.click("fusion")
    expect(model.code.locator(".ih-lit").first).to_be_in_viewport()
    before = model.code.inner_text()
    for _ in range(30):
        model.root.press("n")
    expect(model.code).not_to_have_text(before, use_inner_text=True)
    after = model.code.inner_text()
    for _ in range(30):
        model.root.press("p")
    expect(model.code).not_to_have_text(after, use_inner_text=True)
    model.tab("Memory")
    expect(model.panel).to_contain_text("The peak is")
    model.tab("function")
    for name in ("in_a_loop", "layer"):
        expect(model.panel.locator(".ih-frame", has_text=name).first).to_be_visible()
    expect(model.panel).to_contain_text(re.compile(r"forward\s*backward"))
    expect(softmax.locator(".ih-amount")).to_contain_text("iB")
    model.tab("XLA")
    model.find("divide")
    expect(model.names.filter(has_text="algsimp").first).to_be_visible()
    expect(reader.output('model.find("divide")')).to_contain_text("algsimp")

    promoted = reader.explorer("promoted")
    promoted.tab("Findings")
    expect(promoted.panel).to_contain_text("promoted from bfloat16 to float32")
    expect(promoted.panel).to_contain_text("hidden = x * ramp")
    expect(reader.output("sizes = ")).to_contain_text(re.compile(r"'in_a_scan': \[(\d+), \1\]"))
