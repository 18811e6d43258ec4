"""Put a lesson that has run on its page."""

from __future__ import annotations

import base64
import hashlib
import shutil
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import jinja2
from nbformat import NotebookNode

import contents
import highlighting
import outputs
import prose

_HERE = Path(__file__).parent
_UNDER_AN_EXERCISE = (
    '<p class="output aside">Work out your answer, and compare it with the solution below. '
    "Only a running notebook can check it for you.</p>"
)


def reports_folder(notebook: Path) -> str:
    return f"explorers/{notebook.stem}"


def write(lesson: NotebookNode, notebook: Path, out: Path) -> Path:
    template, style, script = (
        (_HERE / name).read_text(encoding="utf-8") for name in ("page.html", "course.css", "frames.js")
    )
    previous, following = contents.neighbours(notebook)
    html = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        here=contents.entry(notebook),
        notebook=notebook.name,
        previous=previous,
        following=following,
        index=contents.entry(notebook.with_name(contents.INDEX)),
        glossary=contents.entry(notebook.with_name(contents.GLOSSARY)),
        cells=[(cell.cell_type, _cell(cell, notebook, out)) for cell in lesson.cells],
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    page = out / contents.page_name(notebook)
    page.write_text(html, encoding="utf-8")
    return page


def _cell(cell: NotebookNode, notebook: Path, out: Path) -> str:
    if cell.cell_type == "markdown":
        soup = prose.parsed(cell.source)
        for tag, attribute in prose.local_links(soup):
            tag[attribute] = _carried_over(str(tag[attribute]), notebook.parent, out)
        return str(soup)
    if cell.cell_type == "raw":
        return highlighting.block(cell.source, "text")
    if "exercise" in cell.metadata.get("tags", ()):  # its output asks the reader to run it again
        shown = _UNDER_AN_EXERCISE
    else:
        shown = "".join(outputs.as_html(output, reports_folder(notebook)) for output in cell.outputs)
    return f'{highlighting.cell(cell.source)}<div class="outputs">{shown}</div>'


def _carried_over(link: str, lessons: Path, out: Path) -> str:
    """A link to a notebook leads to its page. Any other file of the lessons' folder is copied."""
    parts = urlsplit(link)
    target = (lessons / unquote(parts.path)).resolve()
    if target.suffix == ".ipynb":
        return parts._replace(path=quote(contents.page_name(target))).geturl()
    if target.is_file() and target.is_relative_to(lessons) and out != lessons:
        copy = out / target.relative_to(lessons)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(target, copy)
    return link
