"""Link code such as `run.memory()` to the API reference. The Markdown cannot, since GitHub has no such entries."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

_OWNERS = {"ipyhlo.": "ipyhlo.", "run.": "ipyhlo.Run.", "step.": "ipyhlo.Step.", "cure.": "ipyhlo.Cure."}


def _public_name(code: str) -> str | None:
    if re.fullmatch(r"[A-Z][a-z]\w+", code):
        return f"ipyhlo.{code}"
    found = re.fullmatch(r"(\w+\.)(\w+)(\(.*\))?", code)
    return _OWNERS[found[1]] + found[2] if found and found[1] in _OWNERS else None


def _link(_: Sphinx, page: nodes.document) -> None:
    """Sphinx leaves the code as it was if there is no such name."""
    for code in list(page.findall(nodes.literal)):
        if isinstance(code.parent, nodes.paragraph) and (name := _public_name(code.astext())):
            link = addnodes.pending_xref("", code.deepcopy(), refdomain="py", reftype="obj", reftarget=name)
            code.parent.replace(code, link)


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _link)
