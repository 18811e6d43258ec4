"""The exported course: a small one, written here, is exported once and read in Chromium."""

import base64
import json
import re
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
import zstandard
from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as markdown
from playwright.sync_api import expect

import export
import lab
from programs import ROOT

HOSTILE = "</pre></script><img src=x onerror=alert(1)>"
FIGURE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"/>'
LESSON = {
    "title": markdown("# 1. Thirds\n\n![A box](figures/box.svg)\n\n| a | b |\n|---|---|\n| $1 | $2 |"),
    "setup": code("%load_ext ipyhlo\nimport ipyhlo, jax, jax.numpy as jnp"),
    "at": code(f"%%code_xla -o run --at=hlo:algsimp\ndef f(x):\n    return x / 3  # {HOSTILE}\nf(jnp.ones(4))"),
    "heading": markdown("## Is `x / 3` a division?\n\nSee [pass](glossary.ipynb#A-pass)."),
    "printed": code(f"print({HOSTILE!r})\nprint(jax.__file__, ipyhlo.__file__, f.__code__.co_filename)"),
    "profile": code("run.profile()"),
    "comparison": code("ipyhlo.compare(run, run.with_options(excluded_passes=['algsimp']))"),
    "failure": code(
        "@ipyhlo.register_pass('refuse')\ndef refuse(module):\n    raise ValueError('not today')\n\n"
        "%code_hlo optimize=refuse f(jnp.ones(4))"
    ),
    "exercise": code(
        "print('Replace the ... with your answer, and run the cell again.')", metadata={"tags": ["exercise"]}
    ),
    "capture": code("%%code_capture\ng = jax.jit(f)\nfor n in (2, 3):\n    g(jax.device_put(jnp.zeros(n)))"),
}


def write(folder, name, *cells):
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), folder / name)
    return folder / name


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    lessons, out = tmp_path_factory.mktemp("lessons"), tmp_path_factory.mktemp("site")
    (lessons / "figures").mkdir()
    (lessons / "figures/box.svg").write_text(FIGURE)
    notebooks = [
        write(lessons, "00_start_here.ipynb", markdown("# Start\n\n[Go](01_thirds.ipynb#Is-x-/-3-a-division?)")),
        write(lessons, "01_thirds.ipynb", *LESSON.values()),
        write(lessons, "glossary.ipynb", markdown("# Glossary\n\n### A pass\n\n[More](https://openxla.org/a.ipynb)")),
    ]
    assert export.main(["--out", str(out), *map(str, notebooks)]) == 0
    return out


@pytest.fixture
def page(browser, site):
    with browser.new_context(offline=True, viewport={"width": 800, "height": 900}) as context:
        page, trouble = context.new_page(), []
        page.on("dialog", trouble.append)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(site.as_uri()) or trouble.append(request.url))
        page.goto((site / "01_thirds.html").as_uri())
        yield page
        assert trouble == []


def cell(page, name):
    return page.locator(".cell").nth(list(LESSON).index(name))


def explorer(page, name):
    cell(page, name).scroll_into_view_if_needed()
    return lab.Explorer(cell(page, name).frame_locator("iframe").locator(".ipyhlo"))


def test_links_lead_to_pages_and_headings(page):
    assert page.locator(".cell").count() == len(LESSON)
    assert page.get_by_alt_text("A box").evaluate("image => image.naturalWidth") == 40
    expect(page.locator("header")).to_contain_text("make lab")
    page.get_by_role("link", name="pass", exact=True).click()
    expect(page.locator(":target")).to_have_text("A pass")
    expect(page.get_by_role("link", name="More")).to_have_attribute("href", "https://openxla.org/a.ipynb")
    page.get_by_role("link", name="Index").click()
    expect(page.locator("[rel=next]")).to_contain_text("1. Thirds")
    page.get_by_role("link", name="Go", exact=True).click()
    expect(page.locator(":target")).to_have_text("Is x / 3 a division?")
    expect(page.locator("[rel=prev]")).to_have_attribute("href", "index.html")


def test_an_explorer_opens_at_its_step_and_its_frame_fits_a_panel_that_a_later_cell_measured(page):
    shown = explorer(page, "at")
    expect(shown.selected).to_have_text("algsimp")
    expect(shown.code).to_contain_text("multiply(")
    shown.tab("Time")
    expect(shown.panel.locator(".ih-headline")).to_contain_text("It takes")  # and not "An estimate"
    for _ in range(50):
        if shown.root.evaluate("root => Math.abs(root.getBoundingClientRect().bottom - innerHeight) < 2"):
            break
        page.wait_for_timeout(50)
    else:
        pytest.fail("The frame is not as tall as its explorer.")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    shown.tab("LLVM")
    expect(shown.root.get_by_label("List the passes that made this kernel")).to_be_disabled()


def test_a_comparison_a_failure_and_a_capture_show_what_they_found(page):
    compared = explorer(page, "comparison")
    expect(compared.panel).to_contain_text("Only b has excluded_passes=algsimp")
    expect(compared.heading).to_contain_text("a → this run")
    expect(compared.code).to_contain_text("divide(")
    expect(compared.panel.get_by_role("button", name="Time both")).to_be_disabled()
    failed = explorer(page, "failure")
    expect(failed.notices).to_contain_text(re.compile(r"refuse failed.*not today", re.DOTALL))
    expect(failed.root.get_by_role("tablist").first.get_by_role("tab")).to_have_text(["Passes"])
    expect(cell(page, "capture").get_by_text(re.compile(r"f32\[2\].*f32\[3\]")).first).to_be_visible()
    assert all(text.strip() for text in page.locator(".output").all_inner_texts())
    assert page.locator("iframe").count() == 3 and page.locator(".ipyhlo-spare").count() == 0


def test_an_exercise_points_to_its_solution_and_asks_for_no_cell_to_be_run(page):
    expect(cell(page, "exercise").locator(".outputs")).to_have_text(re.compile("^Work out your answer, and compare"))


def test_users_text_stays_text(page):
    expect(cell(page, "at").locator(".source")).to_contain_text(HOSTILE)
    expect(cell(page, "printed").locator(".output")).to_contain_text(HOSTILE)
    expect(explorer(page, "at").root.locator(".ih-source")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 1


def unpacked(file):
    text = file.read_text()
    data = re.search(r'id="ipyhlo-report">(.*?)</script>', text)
    chunks = json.loads(data[1])["chunks"] if data else []
    for chunk in chunks:
        text = text.replace(chunk, zstandard.decompress(base64.b64decode(chunk), 1 << 26).decode())
    return text


def test_no_file_holds_a_path_of_this_machine(site):
    whole = "".join(map(unpacked, site.rglob("*.html")))
    assert "site-packages/jax/__init__.py" in whole and "~/.cache/ipyhlo/reproducers/refuse-" in whole
    for folder in (ROOT, Path.home(), sys.prefix, tempfile.gettempdir()):
        assert not re.findall(f".{{0,40}}{re.escape(str(folder))}/.{{0,40}}", whole)


def test_a_cell_that_raises_fails_the_export_with_its_lessons_name(tmp_path):
    with pytest.raises(export.LessonFailed, match=r"(?s)02_broken\.ipynb.*ZeroDivisionError"):
        export.export(write(tmp_path, "02_broken.ipynb", code("1 / 0")), tmp_path / "site")


def test_a_link_to_a_heading_that_is_not_there_fails_the_export(tmp_path, capsys):
    notebook = write(tmp_path, "glossary.ipynb", markdown("# Glossary\n\n[a](#Glossary) [b](glossary.ipynb#Op)"))
    assert export.main(["--out", str(tmp_path / "site"), str(notebook)]) == 1
    assert capsys.readouterr().err == "glossary.ipynb links to glossary.ipynb#Op, which does not exist.\n"
