"""The manual's site, built as `make docs` builds it, and read from its files in a browser."""

import re
import subprocess
import sys

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import ipyhlo
from ipyhlo.options.entries import ENTRIES
from programs import ROOT

pytestmark = pytest.mark.more


def build(folder):
    [flags] = re.findall(r"-m sphinx (.*) --doctree-dir", (ROOT / "Makefile").read_text())
    command = [sys.executable, "-m", "sphinx", *flags.split(), "-d", folder / "doctrees", "docs", folder / "site"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return folder / "site"


def check_the_api_reference(site):
    page = BeautifulSoup((site / "reference/api.html").read_text(), "html.parser")
    entries = {entry["id"] for entry in page.select("dt.sig[id]")}
    names = {*ipyhlo.__all__, *(f"hlo.{name}" for name in ipyhlo.hlo.__all__)} - {"hlo"}
    assert {f"ipyhlo.{name}" for name in names} - entries == set()
    assert {"ipyhlo.Run.memory", "ipyhlo.Cure.patch", "ipyhlo.Finding.cure"} - entries == set()
    assert {entry.get_text().strip("%¶\n") for entry in page.select("dl.magic > dt")} == {*ENTRIES, "code_capture"}
    assert set(re.findall(r"\bipyhlo\.(\w+)", page.article.get_text())) - {*ipyhlo.__all__} == set()


def check_that_no_file_names_the_machine(site):
    folders = [str(folder).encode() for folder in (ROOT, sys.prefix, site)]
    files = [file for file in site.rglob("*") if file.is_file()]
    assert [file.name for file in files if any(folder in file.read_bytes() for folder in folders)] == []


def follow_a_search(page, words, result):
    page.get_by_placeholder("Search").fill(words)
    page.keyboard.press("Enter")
    page.locator("ul.search").get_by_role("link", name=result, exact=True).first.click()


def test_the_site_builds_and_is_searched_with_no_network(browser, tmp_path):
    """One test, since each of pytest's processes would build the site again."""
    site = build(tmp_path)
    check_the_api_reference(site)
    check_that_no_file_names_the_machine(site)

    with browser.new_context(viewport={"width": 1400, "height": 900}, offline=True) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto((site / "index.html").as_uri())
        follow_a_search(page, "straggler", "Read a real job's trace")
        expect(page.locator("article h1")).to_contain_text("Read a real job's trace")
        follow_a_search(page, "first_nan", "ipyhlo.Run.first_nan")
        expect(page.locator("dt:target")).to_contain_text("first_nan()")
        page.locator(".sidebar-tree").get_by_role("link", name="Reduce memory").click()
        page.locator("article").get_by_role("link", name="run.memory()").click()
        expect(page.locator("dt:target")).to_contain_text("memory()")
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
    assert errors == []
