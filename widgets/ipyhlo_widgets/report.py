"""The offline report: the explorer with its answers worked out in advance, in one HTML file."""

from __future__ import annotations

import base64
import contextlib
import html
import itertools
import json
import zlib
from pathlib import Path
from typing import Any

from ipyhlo import activity
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo_widgets import static_view
from ipyhlo_widgets.documents import Json
from ipyhlo_widgets.session import Session, key

_STATIC = Path(__file__).parent / "static"
# Up to this size of IR, a report also holds every pair of steps, every kind of graph, and Enzyme's rewrites.
_SMALL_BYTES = 30_000
_MOST_COMPARED = 24


def save(compilation: Compilation, path: Path) -> Path:
    if not path.parent.is_dir() or path.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}. Give a file's name in a folder that exists.")
    path.write_text(page(compilation), encoding="utf-8")
    return path


def page(compilation: Compilation) -> str:
    session = Session(compilation)
    answers = _Answers(session)
    for stage in compilation.stages:
        answers.add_stage(stage)
    answers.add("insights")
    answers.add("check", asked=False)
    data = {"about": session.about(), "stage": compilation.opening_stage, "answers": answers.packed}
    script, style = ((_STATIC / name).read_text(encoding="utf-8") for name in ("explorer.js", "explorer.css"))
    escaped = json.dumps(data).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{html.escape(compilation.program.title)} - ipyhlo</title>
<style>{style}</style>
<body class="ipyhlo-report">
<noscript>{static_view.as_html(compilation, compilation.opening_stage)}</noscript>
<script type="application/json" id="ipyhlo-report">{escaped}</script>
<script type="module">{script}</script>
</body>
</html>
"""


class _Answers:
    """Each answer is compressed alone, so that the page unpacks only the step in view."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.packed: dict[str, str] = {}

    def add(self, kind: str, **parameters: Any) -> Json:
        answer: Json = {}
        if (name := key(kind, **parameters)) not in self.packed:
            with contextlib.suppress(CompileError):  # the stage's own view shows the failure
                answer = getattr(self._session, kind)(**parameters)
                text = json.dumps(answer | {"bundle": {}} if kind == "view" else answer, separators=(",", ":"))
                self.packed[name] = base64.b64encode(zlib.compress(text.encode())).decode()
        return answer

    def add_stage(self, stage: str) -> None:
        rows = self.add("view", stage=stage).get("rows", [])
        is_small = all(self._session.snapshot(row["after"]).blob.size <= _SMALL_BYTES for row in rows)
        for row in [row for row in rows if row.get("opens") and is_small]:
            rows = rows + self.add("rewrites", index=row["index"]).get("rows", [])
        has_graph = stage in ("stablehlo", "hlo")
        for at, row in enumerate(rows, 1):
            activity.report(f"Writing the report: {stage}, step {at} of {len(rows)}")
            self._add_pair(row["before"], row["after"])
            if has_graph and (is_small or row["kind"] != "pass" or row["changed"]):
                for opened in ("auto", "all", "none") if is_small else ("auto",):
                    self.add("graph", before=row["before"], after=row["after"], focus=-1, opened=opened, flipped="")
        names = list(dict.fromkeys(row["after"] for row in rows))
        if has_graph and is_small and len(names) <= _MOST_COMPARED:
            for before, after in itertools.permutations(names, 2):
                self._add_pair(before, after)

    def _add_pair(self, before: str, after: str) -> None:
        self.add("document", name=before)
        self.add("document", name=after)
        if before != after:
            self.add("diff", before=before, after=after)
