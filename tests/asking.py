"""Ask what the browser asks."""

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
        return self.ask(protocol.GetView(stage, options, list(edits), or_draft=False))

    def panel(self, name, **options):
        return self.ask(protocol.GetPanel(name, options, check_at_any_cost=False))
