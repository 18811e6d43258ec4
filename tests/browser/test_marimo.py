"""The explorer and a capture's list in marimo, which has no IPython and puts each widget in a shadow root."""

import sys

from playwright.sync_api import expect

import hosts
import lab

NOTEBOOK = """import marimo

app = marimo.App(width="full")


@app.cell
def _():
    import ipyhlo, jax, jax.numpy as jnp

    def f(x):
        return jnp.sinh(x) / 3

    ipyhlo.code_hlo(f, optimize="basic")(jnp.ones(4))
    return f, ipyhlo, jax, jnp


@app.cell
def _(f, ipyhlo, jax, jnp):
    with ipyhlo.capture() as compiles:
        jax.jit(f)(jnp.ones(5))
    compiles
    return
"""


def marimo(folder):
    (folder / "notebook.py").write_text(NOTEBOOK)
    (folder / ".marimo.toml").write_text("[runtime]\nauto_instantiate = true\n")
    words = [sys.executable, "-m", "marimo", "edit", "notebook.py", "--headless", "--host=127.0.0.1", "--token"]
    return hosts.serving(words, folder, r"http://\S+access_token=[\w-]+", MARIMO_SKIP_UPDATE_CHECK="1")


def test_a_run_and_a_capture_work_in_marimos_editor_with_nothing_cut_off(browser, tmp_path):
    with marimo(tmp_path) as url, hosts.offline_page(browser, url) as page:
        explorer = lab.Explorer(page.locator(".ipyhlo").first)
        expect(explorer.code).to_contain_text("chlo.sinh")
        explorer.option("legalize_chlo_to_stablehlo").click()
        explorer.select("chlo-legalize-to-stablehlo")
        expect(explorer.code).to_contain_text("stablehlo.exponential")
        page.keyboard.press("]")
        expect(explorer.selected).to_have_text("Result")
        explorer.tab("Memory")
        expect(explorer.panel).to_contain_text("return jnp.sinh(x) / 3")

        page.locator(".ih-capture .ih-compile").first.click()
        expect(page.locator(".ih-opened .ipyhlo")).to_contain_text("f(x: f32[5])")
        hidden = page.locator(".output-area").evaluate_all("all => all.map((e) => e.scrollHeight - e.clientHeight)")
        assert hidden == [0, 0]
