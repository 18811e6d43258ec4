"""Voilà, and what Colab and VS Code are known to do otherwise than JupyterLab. Neither of those two is run."""

import socket
import sys

import jax.numpy as jnp
import pytest
from playwright.sync_api import expect

import hosts
import ipyhlo
import lab
from programs import ROOT

HOLD_BACK = f"import runpy\nheld = runpy.run_path({str(ROOT / 'tests/holding_back.py')!r})['install']()"
SINH = "%%code_hlo optimize=basic\ndef f(x):\n    return jnp.sinh(x) / 3\nf(jnp.ones(4))"
CAPTURE = "%%code_capture\njax.jit(f)(jnp.ones(5))"


def use(explorer):
    """A toggle, a later stage, a panel and a download. The last is large enough to travel in a buffer."""
    explorer.option("legalize_chlo_to_stablehlo").click()
    explorer.select("chlo-legalize-to-stablehlo")
    expect(explorer.code).to_contain_text("stablehlo.exponential")
    explorer.tab("XLA")
    expect(explorer.code).to_contain_text("HloModule")
    explorer.tab("Memory")
    expect(explorer.panel).to_contain_text("return jnp.sinh(x) / 3")
    with explorer.root.page.expect_download() as download:
        explorer.press("Save")
    assert download.value.path().stat().st_size > 100_000


def test_the_explorer_works_where_a_threads_messages_are_held_back(notebook):
    opened = notebook(HOLD_BACK, SINH, CAPTURE, "print('waited:', bool(held))")
    for cell in range(4):
        opened.run(cell)
    use(opened.explorer())
    opened.explorer().press("Pin")
    opened.page.locator(".ih-capture .ih-compile").first.click()
    listed = lab.Explorer(opened.page.locator(".ih-opened .ipyhlo"))
    listed.tab("Compare")
    expect(listed.panel).to_contain_text("Peak")

    opened.run(4)
    expect(opened.cell(4)).to_contain_text("waited: True")
    opened.explorer().tab("Memory")
    expect(opened.explorer().panel).to_contain_text("return jnp.sinh(x) / 3")


def voila(folder, name):
    with socket.create_server(("127.0.0.1", 0)) as free:  # Voilà does not print the port that 0 gave it
        port = free.getsockname()[1]
    words = [sys.executable, "-m", "voila", name, "--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}", "--token"]
    return hosts.serving(words, folder, r"http://\S+token=\w+")


def test_the_explorer_and_a_capture_work_in_voila(browser, tmp_path):
    name = lab.Server(tmp_path, "", "").write(lab.SETUP, SINH, CAPTURE)
    with voila(tmp_path, name) as url, hosts.offline_page(browser, url) as page:
        use(lab.Explorer(page.locator(".ipyhlo").first))
        page.locator(".ih-capture .ih-compile").first.click()
        expect(page.locator(".ih-opened .ipyhlo")).to_contain_text("f(x: f32[5])")
        expect(page.locator(".ipyhlo-spare:visible")).to_have_count(0)


def test_the_explorer_suits_the_theme_and_the_downloads_of_vs_code_and_colab(notebook):
    """Both keep Jupyter's light colours under a dark theme. VS Code saves only what a link in the body offers."""
    opened = notebook(SINH, app="notebook")
    opened.run_all()
    explorer, page = opened.explorer(), opened.page
    page.evaluate("document.body.removeAttribute('data-jp-theme-light')")
    for change, back in [
        ("document.body.className = 'vscode-dark'", "rgb(22, 24, 29)"),
        ("document.body.className = 'vscode-high-contrast vscode-high-contrast-light'", "rgb(255, 255, 255)"),
        ("document.body.className = 'vscode-high-contrast'", "rgb(22, 24, 29)"),
        ("document.body.className = ''", "rgb(255, 255, 255)"),
        ("document.documentElement.setAttribute('theme', 'dark')", "rgb(22, 24, 29)"),
    ]:
        page.evaluate(change)
        expect(explorer.root).to_have_css("background-color", back)
    page.evaluate("document.body.addEventListener('click', (event) => { window.saved ||= event.target.download })")
    explorer.press("Save")
    page.wait_for_function("window.saved === 'ipyhlo-report.html'")


@pytest.mark.parametrize("is_allowed", [True, False])
def test_in_a_frame_the_explorer_fills_the_screen_or_does_not_offer_to(browser, tmp_path, is_allowed):
    ipyhlo.code_jaxpr(jnp.sin)(jnp.ones(3)).save(tmp_path / "report.html")
    allow = "fullscreen *" if is_allowed else "fullscreen 'none'"
    (tmp_path / "host.html").write_text(f'<iframe src="report.html" allow="{allow}" width=900 height=600></iframe>')
    with browser.new_page() as page:
        page.goto((tmp_path / "host.html").as_uri())
        explorer = lab.Explorer(page.frame_locator("iframe").locator(".ipyhlo"))
        expect(explorer.root.get_by_role("button", name="Full window")).to_have_count(int(is_allowed))
        if is_allowed:
            explorer.press("Full window")
            expect(page.frame_locator("iframe").locator(".ipyhlo:fullscreen")).to_be_visible()
