"""What is kept of a step that was counted in the background, so that the reader need not wait for that work again."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TypeVar

import msgspec
import zstandard

from ipyhlo.ir.graph import drawing
from ipyhlo.steps.cache import Cache
from ipyhlo_widgets import protocol
from ipyhlo_widgets.answers import documents
from ipyhlo_widgets.session import Session

A = TypeVar("A")
_MOST_LINES = 100_000  # with more, the reader's next click would wait behind this work
_packed: Cache[tuple[weakref.ref[Session], str], bytes] = Cache(32 << 20, weigh=len)


def counts(session: Session, question: protocol.GetCounts) -> protocol.Counts:
    before, after = question.before, question.after
    if not session.has_counted(before, after):
        found = session.in_passing(before, after)
        session.touched(before, after, found)
        if max(len(found.before.lines), len(found.after.lines)) <= _MOST_LINES:
            _keep(session, protocol.GetDoc(before), documents.document)
            _keep(session, protocol.GetDoc(after), documents.document)
            _keep(session, protocol.GetDiff(before, after), lambda _, asked: documents.diff_of(found, asked))
            if found.after.language in ("hlo", "mlir"):
                _keep(session, protocol.GetGraph(before, after, "", "auto", []), lambda *_: drawing.build(found))
    return protocol.Counts(*session.counts(before, after))


def texts(session: Session, question: protocol.GetTexts) -> protocol.Texts:
    return protocol.Texts(
        [_kept(session, each, protocol.Doc) or documents.document(session, each) for each in question.docs],
        [_kept(session, each, protocol.Diff) or documents.difference(session, each) for each in question.diffs],
    )


def graph(session: Session, question: protocol.GetGraph) -> protocol.Drawing:
    return documents.laid_out(
        session, _kept(session, question, drawing.Graph) or documents.graph_for(session, question)
    )


def _keep(session: Session, question: A, answer: Callable[[Session, A], object]) -> None:
    if _packed.get(key := (weakref.ref(session), repr(question))) is None:
        packed = zstandard.compress(msgspec.msgpack.encode(answer(session, question)))
        _packed.put(key, bytes(memoryview(packed)))  # the copy drops zstandard's spare room


def _kept(session: Session, question: object, kind: type[A]) -> A | None:
    packed = _packed.get((weakref.ref(session), repr(question)))
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind) if packed else None
