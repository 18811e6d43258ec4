"""Every change is in sight, and the controls tell the truth in the middle of a compile."""

import re

from playwright.sync_api import expect

ATTENTION = """%%code_xla
def attend(q, k, v):
    scores = jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8)
    return jnp.mean(jax.nn.gelu(scores @ v) ** 2)
jax.grad(attend, (0, 1, 2))(*[jnp.ones((2, 4, 16, 8))] * 3)"""
HIDDEN_CHANGES = """code => [...code.querySelectorAll('.ih-mark')].filter(
    mark => mark.getBoundingClientRect().right > mark.closest('.ih-pane').getBoundingClientRect().right).length"""


def test_changes_stay_within_a_narrow_pane_and_the_explorer_can_fill_the_window(notebook):
    opened = notebook(ATTENTION, width=900)
    opened.run_all()
    explorer = opened.explorer()
    explorer.select("fusion")
    folds = 0
    for _ in range(30):
        opened.page.keyboard.press("n")
        folds += explorer.code.locator(".ih-gap-mark").count()
        assert explorer.code.evaluate(HIDDEN_CHANGES) == 0
    assert folds

    explorer.press("Full window")
    assert explorer.root.bounding_box() == {"x": 0, "y": 0, **opened.page.viewport_size}
    opened.page.keyboard.press("Escape")
    assert explorer.root.bounding_box()["x"] > 0
    opened.page.keyboard.press("Escape")
    expect(opened.cell(1)).to_be_focused()


def test_a_compile_that_lands_spares_what_is_being_typed_and_what_is_being_copied(gated):
    explorer, gate = gated
    keyboard = explorer.root.page.keyboard
    explorer.add_pass("wait")
    explorer.press("more…")
    explorer.press("Copy cell")
    explorer.option("excluded_passes").click()
    keyboard.type("alg")
    gate.touch()
    explorer.wait_for_cell("%%code_hlo optimize=cse,wait")
    expect(explorer.notices).to_contain_text("%code_hlo optimize=cse,wait")
    keyboard.type("simp\n")
    explorer.wait_for_cell("%%code_hlo optimize=cse,wait excluded_passes=algsimp")


HELPER = """%%code_xla -o run
def scaled(v):
    return jnp.sin(v) / 3
def model(x, y):
    first = scaled(x)
    second = scaled(y)
    return jnp.exp(first) @ second
model(jnp.ones((4, 4)), jnp.ones((4, 4)))"""
SCAN = """%%code_xla
def f(h, xs):
    def step(h, x):
        h = jnp.tanh(h @ w + x)
        return h, h.sum()
    w = jnp.eye(4) / 2
    return jax.lax.scan(step, h, xs)
f(jnp.ones(4), jnp.ones((7, 4)))"""
BOX = "part => part.getBoundingClientRect().toJSON()"  # Playwright's own box includes the stroke
SCALE = "svg => new DOMMatrix(svg.style.transform).a"


def is_within(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(
        b[at] - 1 <= a[at] and a[at] + a[to] <= b[at] + b[to] + 1 for at, to in (("x", "width"), ("y", "height"))
    )


def test_moves_searches_following_a_line_and_the_keyboard(notebook):
    opened = notebook(HELPER)
    opened.run_all()
    explorer, keyboard = opened.explorer(), opened.page.keyboard
    root, detail = explorer.root, explorer.root.locator(".ih-detail")

    # A move is drawn at both ends, and counted alike in the list and the heading.
    explorer.select("fusion")
    moved = explorer.row("fusion").locator(".ih-count-moved").inner_text()[1:]
    expect(explorer.heading).to_contain_text(f"{moved} moved")
    explorer.code.locator(".ih-moved.ih-after", has_text="exponential(").click(position={"x": 20, "y": 8})
    detail.locator(".ih-move button").click()
    expect(explorer.code.locator(".ih-selected.ih-moved.ih-before")).to_contain_text("exponential(")

    # Find takes another stage's spelling, and the pass opens at the op.
    keyboard.press("Escape")
    root.get_by_label("Find a pass or op").fill("div")
    expect(root.locator(".ih-passes")).to_contain_text("The input has 2 divide.")
    explorer.select("algsimp")
    expect(explorer.code.locator(".ih-current.ih-removed")).to_contain_text("divide(")
    explorer.press("Show all")

    # The text search leaves metadata alone until it is asked.
    root.get_by_label("Search the text").fill("jit(model)")
    expect(root.locator(".ih-bar")).to_contain_text("none")
    root.get_by_label("metadata too").check()
    assert root.get_by_label("metadata too").bounding_box()["width"] < 30
    expect(explorer.code.locator(".ih-current .ih-hit")).to_be_in_viewport()
    root.get_by_label("Search the text").fill("")

    # Following one call of the helper leaves out the other, in every stage.
    explorer.select("Input")
    root.locator(".ih-source .ih-row", has_text="second =").click()
    expect(explorer.code.locator(".ih-lit", has_text="sine(")).to_have_count(1)
    expect(explorer.row("algsimp")).to_have_class(re.compile("ih-touched"))
    explorer.select("fusion")
    expect(explorer.code.locator(".ih-current.ih-lit")).to_be_in_viewport()
    explorer.tab("jaxpr")
    expect(explorer.code.locator(".ih-lit", has_text="= sin ")).to_have_count(1)
    explorer.tab("native")
    expect(root.locator(".ih-touched")).to_have_count(1)
    expect(root.locator('.ih-touched[aria-selected="true"]')).to_have_count(1)
    expect(root.locator(".ih-source .ih-lit, .ih-source .ih-caller").filter(has_text="second =")).to_be_visible()
    explorer.press("Stop following")
    expect(root.locator(".ih-touched")).to_have_count(0)

    # By keyboard: into the text, down to an op, follow it, and out again.
    explorer.tab("StableHLO")
    explorer.select("Input")
    keyboard.press("Enter")
    for _ in range(2):
        keyboard.press("ArrowDown")
    expect(detail).to_contain_text(re.compile(r"stablehlo.sine .*called from In\[2\]:5"))
    keyboard.press("f")
    expect(root.locator(".ih-following")).to_contain_text("jnp.sin(v) / 3")
    expect(explorer.code.locator(".ih-lit")).to_have_count(1)
    root.evaluate("root => root.style.width = '420px'")
    keyboard.press("ArrowRight")
    opened.page.wait_for_function("() => document.activeElement.scrollLeft > 0")
    keyboard.press("Escape"), keyboard.press("Escape")
    expect(opened.cell(1)).to_be_focused()


def test_a_graph_opens_on_the_change_and_keeps_its_place(notebook):
    opened = notebook(ATTENTION, SCAN)
    opened.run_all()
    explorer = opened.explorer()
    canvas = explorer.root.locator(".ih-canvas")
    explorer.select("fusion")
    explorer.tab("Graph")
    kernel, drawing = canvas.locator(".cluster"), canvas.locator("svg")
    expect(kernel).to_contain_text(re.compile(r"fusion %\w"))
    assert is_within(kernel, canvas) and drawing.evaluate(SCALE) >= 0.75

    explorer.press("Zoom in")
    scale, name = drawing.evaluate(SCALE), kernel.get_attribute("data-name")
    kernel.locator("text").click()
    closed = canvas.locator(f'.closed[data-name="{name[1:]}"]')
    expect(closed).to_be_visible()
    was = closed.evaluate(BOX)
    closed.click()
    now = kernel.evaluate(BOX)
    assert drawing.evaluate(SCALE) == scale and abs(now["y"] - was["y"]) < 3
    assert abs(now["x"] + now["width"] / 2 - was["x"] - was["width"] / 2) < 3

    explorer.root.get_by_label("Search the text").fill("tanh(")
    chosen = canvas.locator(".chosen")
    expect(chosen).to_contain_text("tanh")
    assert is_within(chosen, canvas)
    explorer.root.get_by_label("Search the text").fill("")
    explorer.tab("Diff")
    explorer.root.get_by_label("Search the text").fill("exponential(")
    opened.page.keyboard.press("Enter")
    explorer.code.locator(".ih-before", has_text="exponential(").first.click(position={"x": 20, "y": 8})
    explorer.tab("Graph")
    expect(chosen).to_contain_text("exponential")

    scan = opened.explorer(1)
    scan.tab("StableHLO")
    scan.tab("Graph")
    expect(scan.root.locator(".node", has_text="tanh")).to_be_visible()
    scan.press("Fit")
    assert scan.root.locator(".ih-canvas svg").evaluate(SCALE) >= 0.7
    scan.tab("XLA")
    scan.press("Collapse all")
    scan.root.locator(".node.closed", has_text="while").click()
    loop = scan.root.locator(".cluster", has_text="while")
    expect(loop).to_be_visible()
    assert is_within(loop, scan.root.locator(".ih-canvas"))


def test_a_reload_keeps_the_toggles_and_a_restart_says_what_to_do(notebook):
    opened = notebook(HELPER, "import time; time.sleep(600)")
    opened.run(0), opened.run(1)
    explorer = opened.explorer()
    explorer.option("fastmath").check()
    explorer.wait_for_cell("%%code_xla fastmath=true")
    explorer.select("fusion")
    explorer.press("Copy cell")
    expect(explorer.notices).to_contain_text("%%code_xla fastmath=true -o run --at hlo:fusion:0")
    opened.command("docmanager:save")
    opened.page.reload()
    opened.wait_until_ready()
    explorer = opened.explorer()
    explorer.wait_for_cell("%%code_xla fastmath=true")
    expect(explorer.selected).to_have_text("fusion")

    # While another cell runs, the explorer answers or says that it waits.
    opened.run(2, wait=False)
    expect(opened.cell(2).locator(".jp-InputPrompt")).to_contain_text("*")
    explorer.press("Undo fastmath=true")
    expect(explorer.notices).to_contain_text(re.compile("Waiting for the kernel|exactly what jax.jit runs"))
    opened.command("notebook:interrupt-kernel")
    expect(opened.cell(2)).to_contain_text("KeyboardInterrupt")

    opened.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    explorer.press("more…")
    explorer.option("no_nan").click()
    expect(explorer.notices).to_contain_text("restarted or shut down. Run the cell again.")
    expect(explorer.option("no_nan")).not_to_be_checked()


def test_pins_reach_other_explorers_and_links_reach_their_instruction(notebook):
    sharded = "jax.device_put(jnp.ones(64), jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ('d',)), jax.P('d')))"
    opened = notebook(
        f"jax.config.update('jax_num_cpu_devices', 2); x = {sharded}\ndef f(x): return jnp.sin(x).sum() / 3",
        "%code_xla --at hlo:fusion f(x)",
        "%code_native optimize=basic f(x)",
    )
    opened.run_all()
    first, second = opened.explorer(0), opened.explorer(1)
    expect(first.selected).to_have_text("fusion")
    for explorer in (first, second):
        explorer.tab("Collectives")
        explorer.unfold("Every collective")
        explorer.panel.get_by_role("button", name="all-reduce", exact=True).click()
        expect(explorer.code.locator(".ih-selected")).to_contain_text("all-reduce(")
        assert is_within(explorer.code.locator(".ih-selected .ih-gutter"), explorer.code)

    first.press("Pin")
    second.tab("Compare")
    expect(second.panel).to_contain_text("Only b has optimize=basic.")
    second.panel.get_by_role("button", name="StableHLO").click()
    expect(second.heading).to_contain_text("a → this run")
    second.press("Pin")
    expect(second.heading).not_to_contain_text("this run")
    expect(first.panel).to_contain_text("Only a has optimize=basic.")


def test_edits_during_one_compile_add_up_and_stop_takes_them_back(gated):
    explorer, gate = gated
    toggle = explorer.option("legalize_chlo_to_stablehlo")
    for _ in range(2):
        explorer.add_pass("wait")
        toggle.check()
        explorer.press("Stop")
        expect(toggle).not_to_be_checked()
        expect(explorer.root.locator(".ih-pipeline .ih-chip")).to_have_count(1)
    for name in ("wait", "sccp"):
        explorer.add_pass(name)
    gate.touch()
    explorer.wait_for_cell("%%code_hlo optimize=cse,wait,sccp")
