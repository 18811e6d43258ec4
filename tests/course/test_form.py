"""What every lesson has, and that no term comes before its explanation."""

import itertools
import re

import pytest

from course.extras import EXTRAS
from lab import SECTIONS
from lessons import FOLDER, LESSONS, prose, read, tagged
from programs import ROOT

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
GLOSSARY = re.findall(r"^\| \*\*(.+?)\*\* \|.*\| \[(\d+)\]", prose(read(FOLDER / "glossary.ipynb")), re.MULTILINE)
ALSO_PLAIN_ENGLISH = {"block", "cache", "cure", "fraction", "location", "mask", "run"}
LABELS = {"▸": "List the p"}  # patterns or passes
SPELLED_OUT = {"intermediate representation", "fused multiply-add"}


@each_lesson
def test_a_lesson_opens_with_its_question_and_closes_with_its_answer(path):
    notebook = read(path)
    opening, closing = notebook.cells[0].source, notebook.cells[-1].source
    assert re.match(rf"# {int(path.name[:2])}\. .+\n\n\*\*.+(\n.+)?\?\*\*\n\nAfter this lesson you can:\n\n- ", opening)
    assert re.findall(r"^## (.*)", closing, re.MULTILINE) == ["The answer", "Recap", "Further reading"]
    assert closing.count("](https://") >= 2 and prose(notebook).count("**Predict") >= 3
    assert len(tagged(notebook, "exercise")) == len(tagged(notebook, "solution")) >= 2
    assert not any(cell.get("outputs") for cell in notebook.cells)


@each_lesson
def test_a_lesson_that_needs_an_extra_gives_its_command_at_the_top(path):
    notebook = read(path)
    needed = {name for cell in notebook.cells for name in re.findall(r'have\("(\w+)"\)', cell.source)}
    assert needed == {name for name, (_, command) in EXTRAS.items() if f"`{command}`" in notebook.cells[0].source}


# Words of a prediction, and what would answer it if the reader met it earlier in the lesson.
GIVEAWAYS = [
    ("01", "still divide by 3", "0.333"),
    ("02", "an input of both programs", "becomes a constant"),
    ("02", "What does the second call return", "**Findings**"),
    ("02", "is `decay` traced", "second compile"),
    ("03", "How many ops will it become", "three ops"),
    ("06", "and the result with `jit`", "±1"),
    ("07", "which collective will XLA use", "Removing an all-gather"),
    ("09", "what is wrong with the program", "dominan"),
    ("10", "the dtype of its result", "promotion"),
    ("11", "the peak of the gradient", "90"),
    ("12", "How long do 16 rows take", "roofline.svg"),
    ("13", "or in its last", "autodiff.svg"),
    ("15", "How many times is the kernel called", "blocks.svg"),
    ("16", "how many ops will be left", "reducing.svg"),
]


@pytest.mark.parametrize(("lesson", "prediction", "answer"), GIVEAWAYS)
def test_a_prediction_comes_before_its_answer(lesson, prediction, answer):
    text = " ".join(prose(read(LESSONS[int(lesson) - 1])).split())
    assert answer not in text[: text.index(prediction)]


@each_lesson
def test_each_control_that_a_lesson_says_to_click_is_in_its_walk(path):
    """The views are left out, since a walk opens one by opening a tab inside it."""
    text = " ".join(prose(read(path)).split())
    named = {*re.findall(r"\b(?:[Cc]lick|[Tt]ick|and then) (?:the button |the )?\*\*(.+?)\*\*", text)} - {*SECTIONS}
    walk = (ROOT / "tests/course/walks" / f"{path.stem}.py").read_text()
    assert {name for name in named if LABELS.get(name, name) not in walk} == set()


def test_links_lead_somewhere_and_every_lesson_and_figure_is_linked():
    links = {path.name: re.findall(r"\]\((?!https://)([^)#]+)", prose(read(path))) for path in FOLDER.glob("*.ipynb")}
    linked = {FOLDER / link for each in links.values() for link in each}
    assert linked == {*FOLDER.glob("*.ipynb"), *FOLDER.glob("figures/*")}
    assert [link for link in links["00_start_here.ipynb"] if link[0].isdigit()] == [path.name for path in LESSONS]
    assert all(later.name in links[earlier.name] for earlier, later in itertools.pairwise(LESSONS))


def sentences(path):
    """Without the opening, which may say what is to come, and without code, headings, pictures and links."""
    text = prose(read(path)).split("\n\n", 1)[1].removeprefix(read(path).cells[0].source.split("\n\n", 1)[1])
    return re.sub(r"\s+", " ", re.sub(r"(?s:```.*?```)|`[^`]*`|(?m:^#.*)|!?\[[^\]]*\]\([^)]*\)", " ", text))


def test_each_term_is_explained_where_it_first_appears():
    texts = [sentences(path) for path in LESSONS]
    faults = []
    for term, lesson in (entry for entry in GLOSSARY if entry[0] not in ALSO_PLAIN_ENGLISH):
        word = re.compile(rf"(?<![\w-]){re.escape(term)}(?:e?s)?(?![\w-])", re.IGNORECASE)
        number, first = next((number, found) for number, text in enumerate(texts, 1) if (found := word.search(text)))
        before = first.string[: first.start()]
        if number != int(lesson) or not before.endswith("*") or before.endswith("**"):
            faults.append(f"{term}, in lesson {number}: {before[-40:]}{first[0]}")
    assert len(GLOSSARY) > 100 and faults == []


def test_the_glossary_has_every_term_that_a_lesson_puts_in_italics():
    known = {term.lower() + ending for term, _ in GLOSSARY for ending in ("", "s", "es")} | SPELLED_OUT
    italic = {term.lower() for path in LESSONS for term in re.findall(r"(?<!\*)\*(\w[^*]*)\*(?!\*)", sentences(path))}
    assert len(italic) > 100 and italic - known == set()
