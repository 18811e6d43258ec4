"""Memory, time and communication, in a real JupyterLab."""

import json

from playwright.sync_api import expect

from programs import ROOT

LOSS = """%%code_xla
def loss(w, x):
    hidden = jnp.tanh(x @ w)
    scores = hidden @ hidden.T
    return jax.nn.softmax(scores).var()
w, x = jnp.ones((64, 64)), jnp.ones((512, 64))
jax.grad(loss)(w, x)"""


def test_from_a_figure_to_its_op_and_its_line(notebook):
    step = (ROOT / "tests/fsdp.py").read_text() + "\nstep, arguments = train_step()\nipyhlo.code_xla(step)(*arguments)"
    opened = notebook(LOSS, step)
    opened.run_all()
    explorer = opened.explorer(0)
    source = explorer.root.locator(".ih-source")
    explorer.select("fusion")
    explorer.tab("Memory")
    expect(explorer.panel).to_contain_text("saved for the backward pass")
    expect(source.locator(".ih-row", has_text="softmax").locator(".ih-amount")).to_contain_text("MiB")
    explorer.panel.locator(".ih-timeline svg").hover()
    op = explorer.panel.locator(".ih-timeline [aria-live]").inner_text().split(" at ")[1].split(",")[0]
    explorer.panel.locator(".ih-timeline svg").click()
    expect(explorer.code.locator(".ih-selected")).to_contain_text(f"{op} = ")
    expect(source.locator(".ih-lit").first).to_be_in_viewport()

    explorer.tab("Time")
    expect(source).to_contain_text("Time (estimate)")
    explorer.press("Measure it")
    expect(explorer.panel).to_contain_text("It takes")
    explorer.panel.locator(".ih-items button").first.click()
    expect(explorer.code.locator(".ih-selected .ih-amount")).to_contain_text("s")
    explorer.tab("Time")
    with opened.page.expect_download() as saved:
        explorer.press("Save the trace for Perfetto")
    assert json.loads(saved.value.path().read_text())["traceEvents"][0]["args"]["name"] == "measured"
    explorer.press("Hide these figures")
    expect(source.locator(".ih-amount")).to_have_count(0)

    sharded = opened.explorer(1)
    sharded.tab("Collectives")
    expect(sharded.panel).to_contain_text("params['up'] is sharded over fsdp along the axis that this dot contracts")
    sharded.panel.locator(".ih-python", has_text="gelu").first.click()
    expect(sharded.root.locator(".ih-source .ih-lit")).to_contain_text("gelu")
    sharded.tab("Shardings")
    expect(sharded.panel.locator(".ih-grid", has_text="The mesh").locator(".ih-tiles > span")).to_have_count(8)
