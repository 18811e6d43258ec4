"""Click to paint, in a real JupyterLab."""

import contextlib
import statistics
import tempfile
from pathlib import Path

import lab

CELLS = [
    f"{lab.SETUP}\nimport sys; sys.path.append({str(Path(lab.__file__).parent)!r}); import gpt2",
    "%%code_xla\ndef f(x):\n    y = jnp.sinh(x) / 3 + jnp.sinh(x) / 3\n"
    "    return jnp.where(y > 0, y @ x.T, 0).sum(0)\nf(jnp.ones((4, 4)))",
    "step, arguments = gpt2.train_step()\nipyhlo.code_xla(step)(*arguments)",
    "%%code_hlo -o run\nf(jnp.ones((4, 4)))",
    '''import anywidget
class Echo(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
        el.innerHTML = '<button id="echo" data-n="0">echo</button>';
        el.onclick = () => model.send({});
        model.on("msg:custom", () => { el.firstChild.textContent = ++el.firstChild.dataset.n });
    } }"""
echo = Echo()
echo.on_msg(lambda *_: echo.send({}))
echo''',
]
# Clicks come at any moment of a frame, and the timer stops in the task after the frame that shows the change.
CLICK_TO_PAINT = """async ([target, watched, attribute]) => {
    await new Promise((resolve) => setTimeout(resolve, Math.random() * 17));
    const before = watched.getAttribute(attribute);
    const changed = new Promise((resolve) => new MutationObserver(() => {
        if (![before, ""].includes(watched.getAttribute(attribute))) resolve();
    }).observe(watched, { attributes: true }));
    const start = performance.now();
    target.click();
    await changed;
    while (watched.querySelector('[aria-busy="true"]')) await new Promise(requestAnimationFrame);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
CLICK_TO_GRAPH = """async (tab) => {
    const start = performance.now();
    tab.click();
    const root = document.querySelector(".ipyhlo");
    while (!root.querySelector(".ih-canvas svg")) await new Promise(requestAnimationFrame);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
CLICK_TO_ZOOM = """async (frame) => {
    await new Promise((resolve) => setTimeout(resolve, 100 + Math.random() * 17));
    const start = performance.now();
    frame.click();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
PLAIN_COMPILE = """import time
step, arguments = gpt2.train_step()
traced = jax.jit(step).trace(*arguments)
start = time.perf_counter()
traced.lower().compile()
print(1e3 * (time.perf_counter() - start))"""
NOTHING_PREPARED = "from ipyhlo_widgets.answers import prepared; prepared._MOST_LINES = 0"
READING_MS = 1_500


def click_to_paint(target, watched, attribute):
    return target.page.evaluate(CLICK_TO_PAINT, [target.element_handle(), watched.element_handle(), attribute])


def stepping(explorer, pause):
    explorer.root.scroll_into_view_if_needed()
    explorer.select("Input")
    rows, times = explorer.root.locator(".ih-pass"), []
    for at in range(1, min(rows.count() - 1, 30)):
        explorer.root.page.wait_for_timeout(pause)
        times.append(click_to_paint(rows.nth(at), explorer.root.locator(".ih-main"), "data-step"))
    return statistics.median(times)


def jumping(notebook):
    """Backwards and three rows at a time, so that neither text of a step has been fetched."""
    notebook.run_all()
    plain = float(notebook.cell(1).locator(".jp-OutputArea-output").last.inner_text())
    explorer = notebook.explorer()
    lab.expect(explorer.root.locator(".ih-spinner")).to_have_count(0)
    explorer.root.scroll_into_view_if_needed()
    rows, times = explorer.root.locator(".ih-pass"), []
    for at in range(rows.count() - 3, 1, -3):
        notebook.page.wait_for_timeout(READING_MS)
        times.append(click_to_paint(rows.nth(at), explorer.root.locator(".ih-main"), "data-step"))
    explorer.select("fusion")
    notebook.page.wait_for_timeout(READING_MS)
    drawn = explorer.root.get_by_role("tab", name="Graph").evaluate(CLICK_TO_GRAPH)
    return statistics.median(times), max(times), drawn, plain


def jumps(server, browser):
    """Medians over three notebooks of each kind, each with a new kernel."""

    def once(setup):
        with server.open(browser, server.write(setup, PLAIN_COMPILE, CELLS[2])) as notebook:
            return jumping(notebook)

    rounds = [(*once(CELLS[0]), *once(f"{CELLS[0]}\n{NOTHING_PREPARED}")) for _ in range(3)]
    step, worst, drawn, plain, cold, cold_worst, _, cold_plain = map(statistics.median, zip(*rounds))
    yield "a GPT-2 step that has not been fetched / lower().compile() (ms)", step, plain, 0.06
    yield "...the worst of them", worst, plain, None
    yield "...if the kernel has not prepared it either", cold, cold_plain, None
    yield "...the worst of those", cold_worst, cold_plain, None
    yield "the graph of GPT-2's fusion step / lower().compile() (ms)", drawn, plain, 0.1


@contextlib.contextmanager
def _lab():
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.server(Path(folder)) as server,
        lab.chromium(lab.find_chromium()) as browser,
    ):
        yield server, browser


def measure():
    with _lab() as (server, browser):
        name = server.write(*CELLS[:2])
        with server.open(browser, name) as notebook:
            notebook.run_all()
            notebook.explorer()
            notebook.command("docmanager:save")
            yield "a small cell in a saved notebook / 300 (KB)", (server.folder / name).stat().st_size / 1e3, 300, 1
        yield from jumps(server, browser)
        with server.open(browser, server.write(*CELLS)) as notebook:
            notebook.run_all()
            notebook.page.wait_for_timeout(5_000)
            small, large = (stepping(notebook.explorer(at), READING_MS) for at in (0, 1))
            yield "next GPT-2 step / next step of 20 ops (ms)", large, small, 3
            yield from toggling(notebook)


def zooming(layers):
    """Into one layer of the graph that has a frame for each, and out again."""
    cell = f"step, arguments = gpt2.in_nnx({layers})\nipyhlo.code_xla(jax.jit(step))(*arguments)"
    with _lab() as (server, browser), server.open(browser, server.write(CELLS[0], cell)) as notebook:
        notebook.page.set_default_timeout(600_000)
        notebook.run_all()
        explorer = notebook.explorer()
        explorer.root.locator(".ih-strip button", has_text="Time").click()
        explorer.root.get_by_role("tab", name="each layer").click()
        frames = [explorer.root.locator(f'.ih-frame[data-id="all/blocks{end}"]') for end in ("/1", "")]
        times = [frame.evaluate(CLICK_TO_ZOOM) for frame in frames * 15]
    yield f"a flame graph of {layers} layers: zooming / 100 ms, which looks instant", statistics.median(times), 100, 1
    yield "...the worst of them", max(times), 100, 1


def toggling(notebook):
    explorer, echo = notebook.explorer(2), notebook.page.locator("#echo")
    echo.scroll_into_view_if_needed()
    bare = statistics.median(click_to_paint(echo, echo, "data-n") for _ in range(30))
    explorer.root.scroll_into_view_if_needed()
    explorer.press("more…")
    times, passes = [], []
    # A Gray code, so that every toggle gives options that have not been seen.
    for option in ("no_nan", "all_finite", "no_nan", "legalize_chlo_to_stablehlo", "no_nan", "all_finite", "no_nan"):
        notebook.page.wait_for_timeout(READING_MS)
        times.append(click_to_paint(explorer.option(option), explorer.root, "data-cell"))
        total, unit = explorer.root.locator(".ih-key-bars").get_attribute("title").split()[:2]
        passes.append(float(total) * {"s": 1e3, "ms": 1}[unit])
    yield (
        "MLIR toggle / bare round trip + the passes' time (ms)",
        statistics.median(times),
        bare + statistics.median(passes),
        3,
    )
