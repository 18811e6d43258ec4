"""On a laptop's screen, with the file browser open, an answer is a click away and needs no scrolling."""

import re

from playwright.sync_api import expect

import lab
from programs import ROOT, flax_nnx

LLAMA = f"""import sys; sys.path.append({str(ROOT / "tests")!r}); import llama
train, arguments = llama.training(llama.Config(layers=2, width=256, hidden=704, vocab=512, length=256))"""
CUT_LINES = "source => [...source.querySelectorAll('.ih-row')].filter(row => row.scrollWidth > row.clientWidth).length"
REFUSED = """from jaxlib.mlir import ir
@ipyhlo.register_pass("rename-calls")
def rename_calls(module):
    for op in module.body.operations[0].body.blocks[0].operations:
        if op.name == "stablehlo.custom_call":
            op.attributes["call_target_name"] = ir.StringAttr.get("absent")
@ipyhlo.register_pass("broken")
def broken(module):
    return {}["weights"]"""


def on_a_laptop(notebook, *cells):
    opened = notebook(*cells, width=1280, height=720)
    opened.page.evaluate("jupyterapp.shell.expandLeft()")
    opened.run_all()
    return opened


def in_sight(explorer, *parts):
    explorer.root.evaluate("root => root.scrollIntoView({ block: 'center' })")
    for part in parts:
        expect(part).to_be_in_viewport(ratio=0.99)


def test_the_heaviest_module_and_its_phase_are_one_click_away(notebook):
    flax_nnx()
    explorer = on_a_laptop(notebook, LLAMA, "%%code_hlo optimize=false\ntrain(*arguments)").explorer()
    root, source = explorer.root, explorer.root.locator(".ih-source")
    headline, block = root.locator(".ih-headline"), root.locator('.ih-frame[data-id="all/blocks/2 × Block"]')
    for figure in ("Time", "Peak", "Sent"):
        root.locator(".ih-strip button", has_text=figure).click()
        expect(headline).to_contain_text({"Time": "An estimate", "Peak": "The peak", "Sent": "sends"}[figure])
        expect(headline).to_contain_text(re.compile("of it in 2 × Block, .*(forward|backward)"))
        in_sight(explorer, root.locator(".ih-strip"), headline, block, root.locator(".ih-advice"), source)
        assert source.evaluate(CUT_LINES) == 0

    # A frame zooms, and leads to its line and its ops.
    explorer.tab("Time")
    down = root.locator('.ih-frame[data-id$="Block/down"]')
    narrow = down.bounding_box()["width"]
    block.click()
    assert down.bounding_box()["width"] > narrow
    down.click()
    expect(source.locator(".ih-lit")).to_contain_text("self.down(inner)")
    root.locator(".ih-leads .ih-items button").first.click()
    expect(explorer.code.locator(".ih-selected")).to_be_in_viewport()

    explorer.tab("Graph")
    explorer.press("By module")
    expect(root.locator(".cluster")).to_contain_text("blocks/2 × Block")
    in_sight(explorer, *(root.locator(".node", has_text=name) for name in ("embed", "gate", "head")))


def test_a_refused_pipeline_names_its_pass_and_a_python_pass_leads_with_its_error(notebook):
    cell = "%code_hlo optimize=inline jnp.linalg.cholesky(jnp.eye(3))"
    explorer = on_a_laptop(notebook, REFUSED, cell).explorer()
    error = explorer.notices.locator(".ih-error")
    explorer.add_pass("rename-calls")
    expect(error).to_contain_text(re.compile(r"code generation failed.*absent.*%code_ir \S+", re.S))
    explorer.press("Remove rename-calls")
    explorer.add_pass("broken")
    expect(error.locator("pre")).to_contain_text(re.compile("^KeyError: 'weights'"))
    expect(error).not_to_contain_text("pass_manager")
    in_sight(explorer, error)


def test_following_a_line_lights_that_line_alone(notebook):
    cell = "%%code_xla\ndef f(x):\n    y = jnp.sin(x)\n    return jnp.sort(y)\nf(jnp.ones(4))"
    opened = notebook(cell)
    opened.run_all()
    explorer = opened.explorer()
    source = explorer.root.locator(".ih-source")
    explorer.code.locator(".ih-row", has_text="sine(").first.click()
    expect(source.locator(".ih-lit")).to_contain_text("jnp.sin")
    source.locator(".ih-row", has_text="jnp.sort").click()
    opened.page.mouse.move(0, 0)
    expect(source.locator(".ih-lit")).to_have_text([re.compile("jnp.sort")])


def test_a_saved_report_opens_at_the_step_in_view(notebook, browser, tmp_path):
    opened = notebook("%code_xla jnp.sin(jnp.ones(4)) / 3")
    opened.run_all()
    explorer = opened.explorer()
    explorer.select("algsimp")
    with opened.page.expect_download() as saved:
        explorer.press("Save")
    saved.value.save_as(tmp_path / "report.html")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        expect(lab.Explorer(page.locator(".ipyhlo")).selected).to_have_text("algsimp")


def test_compare_opens_with_the_figures_and_a_line_of_a_opens_in_a(notebook):
    opened = on_a_laptop(
        notebook,
        "x = jnp.ones((256, 256))",
        "%%code_xla -q -o a\ndef f(x):\n    square = x @ x\n    return square.sum()\nf(x)",
        "%%code_xla -q -o b fastmath=true\ndef f(x):\n    return x.sum(0) @ x.sum(1)\nf(x)",
        "ipyhlo.compare(a, b)",
    )
    explorer = opened.explorer()
    figures = explorer.panel.locator(".ih-figures")
    expect(figures.locator("th")).to_have_text(["", "a: In[3]", "b: In[4] fastmath=true", "Change"])
    expect(figures).to_contain_text(re.compile("Peak memory.*Time.*FLOPs.*Bytes sent.*Results.*identical", re.S))
    in_sight(explorer, figures)
    explorer.panel.locator(".ih-python", has_text="square = x @ x").first.click()
    explorer.root.get_by_role("tab", name="Passes").click()
    expect(explorer.root.get_by_role("tab", name="Before")).to_have_attribute("aria-selected", "true")
    expect(explorer.code.locator(".ih-lit", has_text="dot").first).to_be_visible()
