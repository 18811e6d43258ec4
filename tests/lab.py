"""Drive a real JupyterLab in Chromium, for the browser tests and the benchmarks."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 1_000 * int(os.environ.get("IPYHLO_BROWSER_SECONDS", 90))
expect.set_options(timeout=PATIENCE)
WIDTH, HEIGHT = 1400, 1100
SETUP = "%load_ext ipyhlo\nimport ipyhlo, jax, jax.numpy as jnp"
SECTIONS = {
    "Passes": ("jaxpr", "StableHLO", "XLA", "LLVM", "native", "Diff", "Before", "After", "Graph"),
    "Performance": ("Time", "Memory", "Collectives", "Shardings", "Cost"),
    "Numbers": ("NaN", "Blame", "Reduce"),
}
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def find_chromium():
    """The path of a Chromium: the one named by IPYHLO_CHROMIUM, one on PATH, or Playwright's own."""
    found = os.environ.get("IPYHLO_CHROMIUM") or next(filter(None, map(shutil.which, _BROWSERS)), None)
    if found:
        return found
    with sync_playwright() as playwright:
        own = playwright.chromium.executable_path
    return own if os.path.exists(own) else None


@contextlib.contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--disable-gpu"])
        yield browser
        browser.close()


@contextlib.contextmanager
def server(folder):
    """A Jupyter server on the loopback address, with settings of its own."""
    home = folder / ".jupyter"
    for name, settings in _SETTINGS.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    environment = os.environ | {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), environment["PATH"]])
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        f"--IdentityProvider.token={secrets.token_hex()}",
        f"--ServerApp.root_dir={folder}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(1200):
            with contextlib.suppress(StopIteration, ValueError):
                info = json.loads(next(home.glob("jpserver-*.json")).read_text())
                break
            assert process.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.1)
        yield Server(folder, info["url"], info["token"])
    finally:
        process.terminate()
        process.wait(60)


class Server:
    def __init__(self, folder, url, token):
        self.folder, self.url, self.token = Path(folder), url, token
        self._numbers = itertools.count()

    def write(self, *cells):
        name = f"notebook{next(self._numbers)}.ipynb"
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells], metadata=metadata)
        nbformat.write(notebook, self.folder / name)
        return name

    @contextlib.contextmanager
    def _page(self, browser, route, width=WIDTH, height=HEIGHT):
        with browser.new_context(viewport={"width": width, "height": height}) as context:
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            page = context.new_page()
            page.set_default_timeout(PATIENCE)
            page.goto(f"{self.url}{route}?token={self.token}")
            yield page

    @contextlib.contextmanager
    def window(self, browser):
        """JupyterLab with no notebook open."""
        with self._page(browser, f"lab/workspaces/w{next(self._numbers)}") as page:
            page.wait_for_function("() => window.jupyterapp")
            page.evaluate("async () => { await jupyterapp.restored }")
            yield page

    @contextlib.contextmanager
    def open(self, browser, name, app="lab", width=WIDTH, height=HEIGHT):
        route = f"lab/workspaces/w{next(self._numbers)}/tree" if app == "lab" else "notebooks"
        with self._page(browser, f"{route}/{name}", width, height) as page, Notebook(page) as notebook:
            yield notebook


def opened_in(window, name, width=WIDTH, height=HEIGHT):
    window.set_viewport_size({"width": width, "height": height})
    window.evaluate("async (path) => { await jupyterapp.commands.execute('docmanager:open', { path }) }", name)
    return Notebook(window)


class Notebook:
    _PANEL = "jupyterapp.shell.currentWidget"

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.stack or ""))
        self.wait_until_ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        closing = f"await jupyterapp.serviceManager.sessions.shutdownAll(); {self._PANEL}.dispose()"
        with contextlib.suppress(Exception):
            self.page.evaluate(f"async () => {{ {closing} }}")

    def wait_until_ready(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"() => {kernel}?.connectionStatus === 'connected'")
        self.page.evaluate(f"async () => {{ await {kernel}.requestKernelInfo(); jupyterapp.shell.collapseLeft?.() }}")

    def command(self, name, wait=True, **arguments):
        call = f"jupyterapp.commands.execute({json.dumps(name)}, {json.dumps(arguments)})"
        self.page.evaluate(f"async () => {{ {'await ' * wait}{call} }}")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run(self, index, wait=True):
        """In one go, since an explorer that redraws with the focus in it makes its own cell the active one again."""
        choose = f"{self._PANEL}.content.deselectAll(); {self._PANEL}.content.activeCellIndex = {index}"
        self.page.evaluate(
            f"async () => {{ {choose}; {'await ' * wait}jupyterapp.commands.execute('notebook:run-cell') }}"
        )

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def explorer(self, index=0):
        return Explorer(self.page.locator(".ipyhlo").nth(index))


class Explorer:
    def __init__(self, root):
        self.root = root
        self.code = root.locator(".ih-code")
        self.heading = root.locator(".ih-heading")
        self.notices = root.locator(".ih-toolbar")
        self.panel = root.locator(".ih-panel")
        self.selected = root.locator('.ih-pass[aria-selected="true"] .ih-name')
        expect(root).to_be_visible()

    def row(self, name):
        return self.root.locator(f'.ih-pass[data-key*="{name}#"]').first

    def select(self, name):
        self.row(name).locator(".ih-name").click()
        expect(self.root.locator(".ih-main")).to_have_attribute("data-step", self.row(name).get_attribute("data-key"))

    def tab(self, name):
        """Open the view that holds a stage or a panel, and then that."""
        section = next((section for section, names in SECTIONS.items() if name in names), None)
        for each in filter(None, [section, name]):
            tab = self.root.get_by_role("tab", name=each, exact=True).first
            if each == name or tab.get_attribute("aria-selected") != "true":
                tab.click()
            expect(tab).to_have_attribute("aria-selected", "true")

    def add_pass(self, name):
        if self.root.get_by_role("button", name="pipeline…").get_attribute("aria-expanded") != "true":
            self.press("pipeline…")
        self.root.get_by_label("A pass to add").select_option(name)
        self.press("Add the pass")

    def unfold(self, title):
        self.panel.locator("summary", has_text=title).first.click()

    def press(self, name):
        self.root.get_by_role("button", name=name).first.click()

    def option(self, name):
        return self.root.locator(f'[name="{name}"]')

    def wait_for_cell(self, line):
        expect(self.root).to_have_attribute("data-cell", line)


if __name__ == "__main__":
    sys.exit(0 if find_chromium() else 1)
