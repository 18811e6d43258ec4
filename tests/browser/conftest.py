import contextlib

import pytest

import lab


@pytest.fixture(scope="session")
def server(chromium_path, tmp_path_factory):
    with lab.server(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(scope="session")
def window(server, browser):
    """Loading JupyterLab takes longer than most tests, so they share one page. Each has its own notebook and kernel."""
    with server.window(browser) as page:
        yield page


@pytest.fixture
def notebook(server, browser, request):
    """Open a new notebook of these cells, after one that loads the extension. It may also be given a file's name."""
    with contextlib.ExitStack() as stack:
        opened = []

        def open_(*cells, name=None, app="lab", width=lab.WIDTH, height=lab.HEIGHT):
            name = name or server.write(lab.SETUP, *cells)
            if app == "lab":
                opening = lab.opened_in(request.getfixturevalue("window"), name, width, height)
            else:
                opening = server.open(browser, name, app, width)
            opened.append(stack.enter_context(opening))
            return opened[-1]

        yield open_
        assert [error for page in opened for error in page.errors if "blob:" in error] == []  # our bundle's URL


@pytest.fixture
def gated(notebook, tmp_path):
    """An explorer that offers the pass `wait`, and the file for which that pass waits."""
    gate = tmp_path / "gate"
    opened = notebook(
        f"import os, time\n@ipyhlo.register_pass('wait')\ndef wait(module):\n"
        f"    while not os.path.exists({str(gate)!r}): time.sleep(0.02)",
        "%code_hlo optimize=cse jnp.sinh(jnp.ones(3))",
    )
    opened.run_all()
    return opened.explorer(), gate
