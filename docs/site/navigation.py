"""Make the site's sidebar from the lists in index.md, so that the page needs no markup that GitHub cannot show."""

import re

from sphinx.application import Sphinx


def _toctree(section: str) -> str:
    caption, _, body = section.partition("\n")
    pages = re.findall(r"^- \[.*\]\((.*)\.md\)", body, re.MULTILINE)
    return "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])


def _add_toctrees(app: Sphinx, page: str, source: list[str]) -> None:
    if page == app.config.root_doc:
        sections = source[0].split("\n## ")[1:]
        source[0] = "\n\n".join([source[0], *map(_toctree, sections)])


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_toctrees)
