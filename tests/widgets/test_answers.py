"""The kernel's answers to the explorer."""

import json
import queue
import runpy
import typing
from unittest.mock import ANY

import jax.numpy as jnp
import msgspec
import pytest
import zstandard

import ipyhlo
from asking import Reader
from ipyhlo import activity
from ipyhlo_widgets import protocol
from ipyhlo_widgets.answers import views
from ipyhlo_widgets.glossaries import explanations
from ipyhlo_widgets.notebook.explorer import Explorer
from ipyhlo_widgets.protocol import SetFlags, SetOption, SwitchPass
from programs import ROOT, XLA_SKIPS_ONE_RUN, case, needs_cuda, needs_enzyme, needs_one_run, ramp, wait_until


def twice(x):
    return (jnp.sin(x) + jnp.sin(x)) / 3


def rows(view):
    return [(row.name, row.kind) for row in view.rows]


def off(view):
    return [row.key for row in view.rows if row.kind == "off"]


class Wire:
    """A real widget, whose messages go through JSON as they would to a browser."""

    def __init__(self, run):
        reader = Reader(run)
        self._widget, self._replies = Explorer(reader.session, reader.view("stablehlo")), queue.Queue()
        self._widget.send = lambda content, buffers=None: self._replies.put((json.dumps(content), buffers))
        self.about = msgspec.json.decode(json.dumps(self._widget.about), type=protocol.About)
        self.start = msgspec.json.decode(json.dumps(self._widget.start), type=protocol.View)
        self.asked = set()

    def send(self, message):
        self._widget._receive(None, message, [])
        return self._reply()

    def _reply(self):
        while True:
            text, buffers = self._replies.get(timeout=300)
            if not isinstance(
                reply := msgspec.json.decode(text, type=protocol.Reply), protocol.Progress | protocol.Received
            ):
                return reply, buffers

    def close_while_asking(self, question):
        self._widget._receive(None, json.loads(msgspec.json.encode(protocol.Ask("1", question, True))), [])
        self._widget.close()
        return self._reply()[0]

    def ask(self, question):
        self.asked.add(type(question))
        reply, buffers = self.send(json.loads(msgspec.json.encode(protocol.Ask("1", question, True))))
        assert isinstance(reply, protocol.Answered), reply
        [declared] = typing.get_args(type(question).__orig_bases__[0])
        return msgspec.json.decode(reply.json or zstandard.decompress(buffers[0]), type=declared)


def test_a_poll_gets_an_answer_until_the_page_says_that_it_has_it():
    wire = Wire(ipyhlo.code_hlo(twice)(jnp.ones(3)))
    wire.ask(protocol.GetCatalog())
    poll = {"kind": "Poll", "id": "page", "waiting": ["1"], "isHeldBack": False}
    wait_until(lambda: wire.send(poll)[0].news)
    assert [type(news) for news in wire.send(poll)[0].news] == [protocol.Answered]
    wire.send(json.loads(msgspec.json.encode(protocol.Ask("2", protocol.GetCatalog(), True, ended=("1",)))))
    assert wire.send(poll)[0].news == []


def test_closing_a_widget_stops_its_questions():
    wire = Wire(ipyhlo.code_hlo(lambda x: jnp.linalg.inv(x @ x.T).sum())(jnp.ones((37, 41))))
    assert wire.close_while_asking(protocol.GetView("hlo", {}, [], since=None)) == protocol.Stopped("1")


@pytest.mark.parametrize("name", ["mask_hides_nan", "roll_collectives"])
def test_every_answer_has_its_declared_type_and_common_passes_are_explained(name):
    run = case(name, optimize=True)
    wire, other = Wire(run), {"optimize": "false"}
    for stage in wire.start.stages:
        view = wire.ask(protocol.GetView(stage.name, {}, [], since=None))
        for row in (row for row in view.rows if row.before != row.after):
            parts = protocol.GetDoc(row.after), protocol.GetDiff(row.before, row.after)
            doc, diff = map(wire.ask, parts)
            assert doc.lines and diff.kinds
            assert wire.ask(protocol.GetTexts([parts[0]], [parts[1]])) == protocol.Texts([doc], [diff])
            assert wire.ask(protocol.GetCounts(row.before, row.after)) == (row.counts or ANY)
        assert wire.ask(protocol.GetTouched(stage.name, None, {})).sources or not stage.needs_xla
        last = view.rows[-1]
        assert not stage.has_graph or "<svg" in wire.ask(protocol.GetGraph(last.before, last.after, "", "auto", [])).svg
    for row in wire.start.rows[1:-1]:
        assert bool(wire.ask(protocol.GetInside("stablehlo", row.key, {})).rows) == row.opens
    panels = [tab.name for tab in wire.about.panels if tab.name != "Reduce"]  # which needs a fault
    assert wire.ask(protocol.GetFigure("Memory", {}, False)).text.endswith("B")
    assert all(wire.ask(protocol.GetPanel(name, {}, False)).blocks for name in panels)
    assert "cse" in wire.ask(protocol.GetCatalog()).names
    assert wire.ask(protocol.GetCheck({}, True)).verdict == "same result"
    assert len(wire.ask(protocol.GetComparison(None, {}, other)).texts) == 2
    assert "Only b has optimize=true" in str(wire.ask(protocol.GetOverview({}, other)).blocks)
    assert wire.ask(protocol.GetVerdict({}, other)).verdict == "identical"
    assert "agree" in wire.ask(protocol.GetFirstDifference({}, other)).blocks[0].text
    assert all(cell.endswith("s") for cell in wire.ask(protocol.GetTimes({}, other)).cells[:2])
    assert "No cure" in wire.ask(protocol.GetCure({}, "nan")).blocks[0].text
    assert "traceEvents" in wire.ask(protocol.GetTrace({})).json
    assert wire.ask(protocol.GetReport({})).html.startswith("<!doctype")
    assert wire.ask(protocol.GetOpening()).about == wire.about
    assert wire.asked == set(typing.get_args(protocol.AnyQuestion))
    changed = {step.name for step in run.steps() if step.changed}
    assert len([name for name in changed if explanations.of_pass(name)]) >= 0.8 * len(changed)


def test_a_request_that_is_not_in_the_protocol_is_refused():
    wire = Wire(ipyhlo.code_xla(jnp.sin)(ramp(2)))
    reply, _ = wire.send({"kind": "Ask", "id": "7", "isAsked": True, "question": {"kind": "GetDoc", "name": 3}})
    assert reply.id == "7" and "Run the cell again" in reply.message


def test_the_front_ends_types_are_fresh():
    generated = runpy.run_path(ROOT / "widgets/make_protocol.py")["source"]()
    assert (ROOT / "widgets/frontend/protocol.ts").read_text() == generated


def test_a_pass_that_is_off_keeps_its_place_in_the_list():
    reader = Reader(ipyhlo.code_hlo(twice, optimize="basic")(ramp(4)))
    view = reader.view("stablehlo", SwitchPass("stablehlo", "cse", 0, on=False))
    assert rows(view)[2:5] == [("canonicalize", "pass"), ("cse", "off"), ("symbol-dce", "pass")]
    assert view.cell == "%%code_hlo optimize=basic excluded_passes=stablehlo:cse"
    listed = rows(reader.view("hlo", excluded_passes="hlo:fusion"))
    assert listed.index(("algsimp", "pass")) < listed.index(("fusion", "off")) < listed.index(("scheduling", "between"))


def test_a_checkbox_switches_its_own_run_of_an_mlir_pass():
    reader = Reader(ipyhlo.code_hlo(twice, optimize="cse,inline,cse", excluded_passes="cse")(ramp(4)))
    view = reader.view("stablehlo", SwitchPass("stablehlo", "cse", 1, on=True))
    assert off(view) == ["cse#0"] and view.options == {"excluded_passes": "hlo:cse,stablehlo:cse:0"}
    assert view.rows[1].switch == protocol.Switch(occurrence=0, runs=2, runs_off=1)
    again = reader.view("stablehlo", SwitchPass("stablehlo", "cse", 1, on=False), **view.options)
    assert again.values["excluded_passes"] == "hlo:cse,stablehlo:cse"
    shorter = reader.view("stablehlo", SetOption("optimize", "inline"), **view.options)
    assert shorter.values["excluded_passes"] == "hlo:cse"


def test_a_checkbox_switches_its_own_run_in_xla_or_says_why_it_switched_all():
    reader = Reader(ipyhlo.code_xla(twice)(ramp(4)))
    view = reader.view("hlo", SwitchPass("hlo", "algsimp", 1, on=False))
    if XLA_SKIPS_ONE_RUN:
        assert (off(view), view.cell, view.warnings) == (["algsimp#1"], "%%code_xla excluded_passes=hlo:algsimp:1", [])
    else:
        assert view.cell == "%%code_xla excluded_passes=hlo:algsimp" and "All runs of algsimp" in view.warnings[0]
    every = reader.view("hlo", SwitchPass("hlo", "algsimp", None, on=False), **view.options)
    assert every.values["excluded_passes"] == "hlo:algsimp" and ("algsimp", "pass") not in rows(every)
    back = reader.view("hlo", SwitchPass("hlo", "algsimp", None, on=True), **every.options)
    assert (back.options, back.identity) == ({}, reader.view("hlo").identity)


@needs_one_run
def test_edits_that_come_faster_than_views_all_apply():
    edits = [SwitchPass("hlo", "dce", run, on=False) for run in (0, 2, 3)] + [SwitchPass("hlo", "dce", 2, on=True)]
    assert off(Reader(ipyhlo.code_xla(twice)(ramp(4))).view("hlo", *edits)) == ["dce#0", "dce#3"]


def test_only_passes_have_checkboxes():
    reader = Reader(ipyhlo.code_native(lambda x: jnp.tanh(x @ x))(ramp(256, 256)))
    assert {(row.kind, bool(row.switch)) for row in reader.view("hlo").rows} == {
        ("input", False),
        ("pass", True),
        ("between", False),
        ("result", False),
    }
    call, kernel = reader.view("native").rows
    assert (call.kind, call.summary, kernel.kind, call.switch, kernel.switch) == (
        "library",
        "library call",
        "kernel",
        None,
        None,
    )


def test_the_box_of_flags_is_read_as_the_magics_line_is():
    reader = Reader(ipyhlo.code_xla(twice, xla_cpu_ftz=False)(ramp(4)))
    view = reader.view("hlo", SetFlags("--xla-cpu-enable-fast-math  XLA_CPU_MAX_ISA = “AVX”"))
    assert view.flags == "xla_cpu_enable_fast_math=true xla_cpu_max_isa=AVX"
    assert reader.view("hlo", **view.options).identity == view.identity


@pytest.mark.parametrize("stage", ["stablehlo", "hlo"])
def test_the_search_box_finds_what_find_does(stage):
    run = ipyhlo.code_hlo(lambda x: twice(x)[None] * jnp.ones((2, 4)), optimize="basic")(ramp(4))
    ops = Reader(run).view(stage).ops
    assert any(op.changes for op in ops)
    for op in ops:
        for spelt in (op.name, *(each for each in op.spellings if "." not in each)):
            assert list(op.changes) == [f"{s.name}#{s.id.occurrence}" for s in run.find(spelt) if s.stage == stage]


def test_the_explorer_says_whether_the_result_is_jits():
    reader = Reader(ipyhlo.code_xla(jnp.sin, debug=True, timeout=99)(ramp(2)))
    assert "exactly what jax.jit runs" in reader.view("hlo").fidelity
    assert reader.view("hlo", fastmath="true").departures[0].text == "fastmath=true"
    assert "wrong numbers" in reader.view("hlo", excluded_passes="hlo:copy-insertion").warnings[0]


@needs_enzyme
def test_an_enzyme_option_without_enzymes_pass_is_pointed_out():
    assert "no effect" in Reader(ipyhlo.code_xla(jnp.sin, no_nan=True)(ramp(2))).view("hlo").warnings[0]


def test_the_browser_cannot_move_the_compiler_into_the_kernel():
    reader = Reader(ipyhlo.code_xla(jnp.sin)(ramp(2)))
    for edit in (SetOption("isolate", "false"), SetFlags("isolate=false")):
        with pytest.raises(ipyhlo.CompileError, match="cannot change in the explorer"):
            reader.view("hlo", edit)
    with pytest.raises(ipyhlo.CompileError, match="cannot change in the explorer"):
        reader.view("hlo", isolate="false")


@needs_cuda
def test_a_gpu_that_is_only_described_is_pointed_out():
    [warning] = Reader(ipyhlo.code_hlo(jnp.sin, target="a100")(ramp(2))).view("stablehlo").warnings
    assert "description of the A100" in warning


def test_the_explorer_opens_on_what_the_call_returns():
    for options, kind in (({}, "result"), ({"before_xla_optimizations": True}, "input")):
        view = Reader(ipyhlo.code_xla(twice, **options)(ramp(2))).view("hlo")
        assert [row.kind for row in view.rows if row.key == view.opening] == [kind]


def lowered(run):
    reader = Reader(run)
    return reader.ask(protocol.GetDoc(reader.view("stablehlo").rows[0].after))


def test_a_huge_constant_or_any_other_long_line_is_clipped_for_the_browser():
    constant = f'dense<"0x{"0102" * 4500}"> : tensor<9000xi8>'
    attributes = ", ".join(f"a{at} = 1" for at in range(900))
    doc = lowered(
        ipyhlo.code_ir(
            f"func.func @main() -> tensor<9000xi8> {{ %0 = stablehlo.constant {constant}\n"
            f"%1 = stablehlo.abs %0 {{{attributes}}} : tensor<9000xi8>\nreturn %1 : tensor<9000xi8> }}"
        )
    )
    assert max(map(len, doc.lines)) < 4100
    assert all("characters" in line and line.endswith("tensor<9000xi8>") for line in doc.lines[2:4])


def test_the_browser_gets_a_cell_as_typed_and_columns_that_it_can_cut_by(shell):
    cell = '%%code_hlo -q -o run\ny = {"é🙂": x}["é🙂"] + jnp.sin(x)\ny * 2'
    doc = lowered(shell.run(cell))
    [file] = doc.files.values()
    assert list(file.lines.values()) == cell.splitlines()
    [[at]] = (origins for line, origins in zip(doc.lines, doc.origins) if "stablehlo.sine" in line)
    source = doc.sources[at]
    units = file.lines[source.line].encode("utf-16-le")
    assert units[2 * source.column : 2 * source.end_column].decode("utf-16-le") == "jnp.sin(x)"

    cell = "def f(x): return jnp.sin(x)\n%code_hlo -q -o run f(x)"
    assert cell.splitlines()[:1] in [list(file.lines.values()) for file in lowered(shell.run(cell)).files.values()]


def test_without_enzyme_the_rest_works_and_its_options_say_why_not():
    reader = Reader(ipyhlo.code_hlo(twice)(ramp(2)))
    if not views.about(reader.session).no_enzyme:
        pytest.skip("Enzyme is installed")
    assert "optimize=true (basic)" in reader.view("stablehlo").departures[0].text
    for options in ({"no_nan": "true"}, {"optimize": "enzyme"}, {"optimize": "enzyme-hlo-opt"}):
        with pytest.raises(ipyhlo.OptionError, match="pip install enzyme-ad"):
            reader.view("stablehlo", **options)


def test_a_check_that_nobody_asked_for_gives_up_and_can_then_be_asked_for(monkeypatch):
    monkeypatch.setattr(activity, "UNASKED_SECONDS", 0)
    reader = Reader(ipyhlo.code_hlo(lambda x: jnp.where(x > 0, x, 7), optimize="basic")(ramp(2)))
    with activity.watching(activity.Watcher(print, is_asked=False)):
        given_up = reader.ask(protocol.GetCheck({}, at_any_cost=False))
    assert (given_up.verdict, given_up.reason, given_up.waits) == ("not checked", "it was not done in 0 s.", True)
    assert reader.ask(protocol.GetCheck({}, at_any_cost=True)).verdict == "same result"
