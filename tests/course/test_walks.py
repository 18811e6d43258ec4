"""Do each lesson's clicks, and look for what its prose promises: in JupyterLab, and on the exported page."""

import contextlib
import runpy
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import lab
from lessons import FOLDER, LESSONS, prose, read
from readers import InJupyterLab, OnThePage


def walk(path, reader):
    runpy.run_path(str(Path(__file__).parent / "walks" / f"{path.stem}.py"))["walk"](reader)


def assert_figures_load(path, pictures):
    expect(pictures).to_have_count(prose(read(path)).count("](figures/"))
    for picture in pictures.all():
        picture.scroll_into_view_if_needed()
        expect(picture).not_to_have_js_property("naturalWidth", 0)


@pytest.fixture(scope="module")
def window(browser, tmp_path_factory):
    folder = shutil.copytree(FOLDER, tmp_path_factory.mktemp("course") / "notebooks")
    with lab.server(folder) as server, server.window(browser) as page:
        yield page


@pytest.mark.course
@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_in_jupyterlab(path, window):
    with lab.opened_in(window, path.name) as notebook:
        walk(path, InJupyterLab(path, notebook))
        assert_figures_load(path, window.locator(".jp-MarkdownOutput img"))
        expect(window.locator(".jp-Notebook")).not_to_contain_text("Traceback")
        assert [error for error in notebook.errors if "blob:" in error] == []


@pytest.mark.course
def test_on_the_exported_page(executed, browser):
    path = executed.path
    with contextlib.closing(browser.new_page(viewport={"width": lab.WIDTH, "height": lab.HEIGHT})) as page:
        requested, errors = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(executed.page.as_uri())
        walk(path, OnThePage(path, page))
        assert_figures_load(path, page.locator(".cell img"))
        expect(page.locator("main")).not_to_contain_text("run the cell again")
        assert errors == []
        assert [url for url in requested if not url.startswith(executed.page.parent.as_uri())] == []
