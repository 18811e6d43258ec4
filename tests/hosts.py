"""Serve and open a notebook in a host other than JupyterLab."""

import contextlib
import os
import re
import subprocess

from lab import HEIGHT, PATIENCE, WIDTH
from programs import wait_until


@contextlib.contextmanager
def serving(words, folder, url, **variables):
    """Run another host's server, with settings of its own. `url` is a pattern for the address that it prints."""
    homes = [*(f"XDG_{kind}_HOME" for kind in ("CONFIG", "STATE", "CACHE")), "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"]
    environment = os.environ | dict.fromkeys(homes, str(folder)) | {"PYTHONUNBUFFERED": "1"} | variables
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        wait_until(lambda: process.poll() is not None or re.search(url, log.read_text()))
        assert process.poll() is None, log.read_text()
        yield re.search(url, log.read_text())[0]
    finally:
        process.terminate()
        process.wait(60)


@contextlib.contextmanager
def offline_page(browser, url, height=HEIGHT):
    """A page at that address, which can load nothing from another machine."""

    def is_serving():
        with contextlib.suppress(Exception):
            return context.request.head(url, max_redirects=0)

    with browser.new_context(viewport={"width": WIDTH, "height": height}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1|localhost)"), lambda route: route.abort())
        wait_until(is_serving)
        page.goto(url)
        yield page
