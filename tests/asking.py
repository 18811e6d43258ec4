"""Ask what the browser asks."""

import msgspec

from ipyhlo.run import compilation_of
from ipyhlo_widgets import protocol
from ipyhlo_widgets.answers import table
from ipyhlo_widgets.session import Session


class Reader:
    def __init__(self, run):
        self.session = Session(compilation_of(run))

    def ask(self, question):
        return table.answer(self.session, question)

    def view(self, stage, *edits, **options):
        return self.ask(protocol.GetView(stage, options, list(edits)))

    def panel(self, name, **options):
        return self.ask(protocol.GetPanel(name, options, check_at_any_cost=False))


def of_kind(answer, kind, **fields):
    """Every part of that kind in an answer, at any depth."""
    found = [answer] if isinstance(answer, kind) and all(getattr(answer, k) == v for k, v in fields.items()) else []
    parts = msgspec.structs.astuple(answer) if isinstance(answer, msgspec.Struct) else answer
    if isinstance(parts, list | tuple):
        found += [each for part in parts for each in of_kind(part, kind, **fields)]
    return found
