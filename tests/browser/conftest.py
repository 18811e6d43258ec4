import contextlib

import pytest

import lab


@pytest.fixture(scope="session")
def browser(chromium_path):
    with lab.chromium(chromium_path) as running:
        yield running


@pytest.fixture(scope="session")
def server(chromium_path, tmp_path_factory):
    with lab.server(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def notebook(server, browser):
    """Open a new notebook of these cells, after one that loads the extension."""
    with contextlib.ExitStack() as stack:
        opened = []

        def open_(*cells, **how):
            opened.append(stack.enter_context(server.open(browser, server.write(lab.SETUP, *cells), **how)))
            return opened[-1]

        yield open_
        assert [error for page in opened for error in page.errors if "blob:" in error] == []  # our bundle's URL
