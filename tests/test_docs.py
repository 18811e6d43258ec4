"""The manual and the docstrings, held against the product."""

import dataclasses
import functools
import inspect
import itertools
import re
import runpy
import shlex
import subprocess
import sys
import tomllib

import jax
import pytest
from click.testing import CliRunner

import ipyhlo
from ipyhlo.cli.main import main
from ipyhlo.targets import TARGETS
from programs import ROOT

README = ROOT / "README.md"
INDEX = ROOT / "docs/index.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "DEVELOPERS.md", *MANUAL]
SELF_CONTAINED = ("README.md", "index.md", "tutorial.md")
NEED_CUDA = ("plan-a-job.md", "gpus.md", "estimates.md")
HAS_NNX = jax.__version_info__ < (0, 12, 2)  # with a later one, Flax cannot import it
LONG_SWEEP = "for gpus in (8, 64):"  # which has a test of its own
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples(page):
    """Each block's language and code, and what a `text` block after it quotes of its output. A diagram has none."""
    found = []
    for language, code in FENCE.findall(page.read_text()):
        if language == "text":
            found[-1] = (*found[-1][:2], code)
        elif language:
            found.append((language, code, ""))
    return found


def quotes(quoted, output):
    """`…` stands for any text, and lines may be broken anywhere."""
    pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in quoted.split("…"))
    return re.fullmatch(rf"\s*{'.*?'.join(pieces)}\s*", output, re.DOTALL) is not None


def run_cell(shell, code):
    shell.run(code)
    printed = re.sub(r"^Out\[\d+\]: ", "", shell.captured.stdout, flags=re.MULTILINE)
    return "\n".join([printed, *(output.data.get("text/plain", "") for output in shell.captured.outputs)])


def is_installable(word):
    """A flag, a file of the project, one of its extras, or a package that it pins."""
    if extra := re.fullmatch(r"\.\[(\w+)\]", word):
        return extra[1] in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = [pin for line in (ROOT / "constraints.txt").read_text().splitlines() for pin in line.split()[:1]]
    return word.startswith("-") or (ROOT / word).exists() or any(word in (pin, pin.split("==")[0]) for pin in pins)


def run_command(line):
    """`make` and `pip` install, so only their words are checked. A comment may give the status, which is else 0."""
    program, *words = shlex.split(line, comments=True)
    if program == "make":
        assert re.search(rf"^(\S+ )*{words[0]}( \S+)*:", (ROOT / "Makefile").read_text(), re.MULTILINE), line
        return
    if program.endswith("pip"):
        assert [word for word in words[1:] if not is_installable(word)] == [], line
        return
    assert program in ("ipyhlo", "pytest"), f"No test runs this: {line}"
    if program == "pytest" or words[0] == "run":  # that becomes the script's process
        done = subprocess.run([sys.executable, "-m", program, *words], capture_output=True, text=True, timeout=300)
        status, said = done.returncode, done.stderr
    else:
        done = CliRunner().invoke(main, words, catch_exceptions=False)
        status, said = done.exit_code, done.output
    stated = re.search(r"#.*status (\d)", line)
    assert status == (int(stated[1]) if stated else 0), f"{line}\n{said}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_quoted(shell, page, tmp_path, monkeypatch):
    if page.name in NEED_CUDA and TARGETS["h100"].missing():
        pytest.skip("needs the cuda extra")
    if "import nnx" in page.read_text() and not HAS_NNX:
        pytest.skip("Flax NNX cannot be imported under this JAX")
    monkeypatch.chdir(tmp_path)
    if page.name in SELF_CONTAINED:
        shell.ipython.reset()
    for language, code, quoted in examples(page):
        assert language in ("python", "sh"), f"No test runs this: {code}"
        if language == "sh":
            for line in code.splitlines():
                run_command(line)
        elif LONG_SWEEP not in code:
            output = run_cell(shell, code)
            assert not quoted or quotes(quoted, output), f"The page quotes:\n{quoted}\nIt prints:\n{output}"


@pytest.mark.more
@pytest.mark.skipif(bool(TARGETS["h100"].missing()), reason="needs the cuda extra")
def test_the_recipe_that_plans_a_job_prints_what_is_quoted(shell):
    pairs = itertools.pairwise(examples(ROOT / "docs/how-to/plan-a-job.md"))
    [((_, model, _), (_, cell, quoted))] = [pair for pair in pairs if LONG_SWEEP in pair[1][1]]
    shell.run(model)
    output = run_cell(shell, cell)
    assert quotes(quoted, output), output


def test_the_options_page_is_fresh():
    assert (ROOT / "docs/reference/options.md").read_text() == runpy.run_path(ROOT / "docs/make_options.py")["page"]()


def test_every_fast_math_setting_is_documented():
    text = (ROOT / "docs/reference/pipelines.md").read_text()
    names = {name for target in TARGETS.values() for name in target.flags(True).keys() - target.flags(False).keys()}
    assert names and all(f"`{name}`" in text for name in names)


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if not link.startswith("https://")]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_lead_to_a_file_and_a_heading():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found and [(page.name, link) for page, link in found if not leads_somewhere(page, link)] == []


def test_the_index_lists_every_page():
    listed = {INDEX.parent / link for link in links(INDEX)}
    assert [page.name for page in MANUAL if page not in {INDEX, *listed}] == []


def opening(page):
    """What stands between the title and the first section."""
    return page.read_text().partition("\n")[2].partition("\n## ")[0]


def test_each_page_opens_with_what_it_is_for():
    firsts = {page.name: re.sub("<!--.*-->", "", opening(page)).strip().partition("\n\n")[0] for page in MANUAL}
    assert [name for name, first in firsts.items() if not re.match(r"(?!```)[\w`].*[.:]$", first, re.DOTALL)] == []


def test_each_page_opens_with_an_example():
    assert [page.name for page in MANUAL if not re.search("^```(python|sh)$", opening(page), re.MULTILINE)] == []


@pytest.mark.parametrize("page", sorted((ROOT / "docs/how-to").glob("*.md")), ids=lambda page: page.name)
def test_a_guide_says_how_to_read_the_answer_and_ends_with_its_limits(page):
    first, *_, last = re.findall(r"^## (\w+)", prose(page), re.MULTILINE)
    assert (first, last) == ("Read", "Limits")


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) < 24_000


def test_the_source_names_only_pages_that_exist():
    sources = [file for top in ("extension", "magics", "tests") for file in (ROOT / top).rglob("*.py")]
    named = {name for file in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert {name for name in named if not (ROOT / name).exists()} == set()


def is_described(thing):
    """A dataclass without a docstring gets its signature for one, and a class does not inherit one."""
    text = thing.__doc__ or ""
    return len(text.split()) >= 3 and not text.startswith(f"{getattr(thing, '__name__', '')}(")


def undescribed_members(public):
    own = [base for base in public.__mro__ if base.__module__.startswith("ipyhlo.")]
    members = {name: member for base in reversed(own) for name, member in vars(base).items()}
    fields = [field.name for field in dataclasses.fields(public)] if dataclasses.is_dataclass(public) else []
    if "__init__" in members and not fields:
        fields = re.findall(r"self\.(\w+)(?=[\w., ]* = )", inspect.getsource(public.__init__))
    missing = [name for name in fields if f"`{name}`" not in (public.__doc__ or "")]
    for name, member in members.items():
        is_code = inspect.isroutine(member) or isinstance(member, property | functools.cached_property)
        if is_code and not is_described(member):
            missing.append(name)
    return [name for name in missing if not name.startswith("_")]


def test_every_public_name_has_a_docstring():
    public = {name: getattr(ipyhlo, name) for name in ipyhlo.__all__}
    missing = [name for name, thing in public.items() if not is_described(thing)]
    for name, thing in public.items():
        if inspect.isclass(thing):
            missing += [f"{name}.{member}" for member in undescribed_members(thing)]
    assert missing == []


def test_every_magic_has_help_with_an_example(shell):
    every = shell.ipython.magics_manager.magics["cell"]
    magics = {name: magic for name, magic in every.items() if getattr(magic, "__module__", "").startswith("ipyhlo")}
    assert {"code_hlo", "code_ir", "code_capture"} <= magics.keys()
    assert [name for name, magic in magics.items() if f"%{name}" not in (magic.__doc__ or "")] == []
