"""What the explorer counts, finds, follows and undoes."""

import re

import jax
import jax.numpy as jnp
import msgspec
import pytest

import ipyhlo
from asking import Reader, of_kind
from ipyhlo.run import compilation_of
from ipyhlo_widgets import pins, protocol, session
from ipyhlo_widgets.answers import documents, notices, pass_list, views
from ipyhlo_widgets.static_views import static_view
from programs import needs_enzyme, ramp


def scaled(v):
    return jnp.sin(v) / 3


def model(x, y):
    first = scaled(x)
    second = scaled(y)
    return (first @ second.T) + jnp.exp(x.T.T)[:, :1]


def run_of(**options):
    return ipyhlo.code_xla(model, **options)(ramp(4, 4), ramp(4, 4))


@pytest.mark.parametrize("stage", ["stablehlo", "hlo"])
def test_the_list_the_heading_and_python_give_a_pass_the_same_counts(stage, monkeypatch):
    run = run_of(optimize="basic")
    reader = Reader(run)
    rows = [row for row in reader.view(stage).rows if row.changed]
    diffs = [step.diff() for step in run.steps(stage) if step.changed]
    assert [msgspec.structs.astuple(row.counts) for row in rows] == [
        (found.added, found.removed, found.modified, found.moved) for found in diffs
    ]
    assert [row.counts for row in rows] == [reader.ask(protocol.GetDiff(row.before, row.after)).counts for row in rows]

    monkeypatch.setattr(pass_list, "_COUNTED_BYTES", 0)
    late = Reader(run)
    assert not any(row.counts for row in late.view(stage).rows)
    assert [row.counts for row in rows] == [late.ask(protocol.GetCounts(row.before, row.after)) for row in rows]


def test_the_static_view_counts_as_the_explorer_does():
    compilation = compilation_of(ipyhlo.code_xla(lambda x: jnp.cos(jnp.sin(x)))(ramp(4)))
    lines = static_view.as_text(compilation, compilation.opening_stage).splitlines()
    assert ["fusion", "+2", ">2"] in [line.split() for line in lines]


@pytest.mark.parametrize(
    ("typed", "in_mlir", "in_hlo"),
    [
        ("dot", "dot_general", "dot"),
        ("exp", "exponential", "exponential"),
        ("broadcast", "broadcast_in_dim", "broadcast"),
    ],
)
def test_an_op_is_found_by_any_stages_spelling(typed, in_mlir, in_hlo):
    reader = Reader(run_of())
    for stage, name in (("stablehlo", f"stablehlo.{in_mlir}"), ("hlo", in_hlo)):
        [op] = (op for op in reader.view(stage).ops if op.name == name)
        assert op.at_start and {typed, in_mlir.replace("_", "-"), in_hlo} <= set(op.spellings)


def touching(reader, stage, text):
    found = reader.ask(protocol.GetTouched(stage, None, {}))
    stacks = [[frame.text for frame in (source, *source.callers)] for source in found.sources]
    return {key for key, sources in found.rows.items() if any(text in frame for at in sources for frame in stacks[at])}


def test_a_line_is_followed_through_the_passes_that_touch_it_and_no_others():
    reader = Reader(run_of(optimize="cse"))
    assert "algsimp#0" in touching(reader, "hlo", "return jnp.sin(v) / 3")
    assert touching(reader, "native", "return jnp.sin(v) / 3")
    assert touching(reader, "stablehlo", "second = scaled(y)") == {"cse#0"}  # its constant is merged with the first's
    assert touching(reader, "stablehlo", "first @ second") == set()


def test_counted_steps_are_shown_drawn_and_followed_alike_with_no_second_diff(monkeypatch):
    monkeypatch.setattr(pass_list, "_COUNTED_BYTES", 0)
    monkeypatch.setattr(views, "_BUNDLED_BYTES", 0)
    run = run_of()
    reader, other = Reader(run), Reader(run)
    steps = [(row.before, row.after) for row in reader.view("hlo").rows if row.changed]
    questions = [protocol.GetTexts(list(map(protocol.GetDoc, step)), [protocol.GetDiff(*step)]) for step in steps]
    questions.append(protocol.GetGraph(*steps[-1], "", "auto", []))
    other.view("hlo")
    expected = list(map(other.ask, questions))
    for step in steps:
        reader.ask(protocol.GetCounts(*step))
    session._alignments.clear()
    monkeypatch.delattr(session, "Alignment")
    monkeypatch.delattr(documents, "document")
    assert len(steps) > 3 and list(map(reader.ask, questions)) == expected
    assert "algsimp#0" in touching(reader, "hlo", "return jnp.sin(v) / 3")


@pytest.mark.parametrize("stage", ["jaxpr", "stablehlo", "hlo"])
def test_two_calls_of_one_helper_are_told_apart(stage):
    reader = Reader(run_of())
    doc = reader.ask(protocol.GetDoc(reader.view(stage).rows[0].after))
    sines = [doc.sources[at[0]] for line, at in zip(doc.lines, doc.origins) if re.search(r"[ .]sine?\b", line) and at]
    assert [source.callers[0].text.rpartition(": ")[2] for source in sines] == [
        "first = scaled(x)",
        "second = scaled(y)",
    ]


def test_each_departure_is_whole_and_has_its_undo():
    reader = Reader(run_of(optimize="basic", fastmath=True, excluded_passes="algsimp,hlo:dce", xla_cpu_ftz=False))
    view = reader.view("stablehlo")
    texts = [each.text for each in view.departures]
    assert texts == ["optimize=basic", "fastmath=true", "xla_cpu_ftz=false", "algsimp off", "hlo:dce off"]
    for each in view.departures:
        assert [left.text for left in reader.view("stablehlo", each.undo).departures] == [
            text for text in texts if text != each.text
        ]
    assert "exactly what jax.jit" in reader.view("stablehlo", *(each.undo for each in view.departures)).fidelity


@needs_enzyme
def test_a_pattern_that_cannot_run_is_no_departure_and_can_still_be_undone():
    run = run_of(excluded_passes="transpose_transpose")
    assert notices.in_a_sentence(compilation_of(run)) == "XLA's result is exactly what jax.jit runs."
    for options, is_idle in (({}, True), ({"optimize": "basic"}, True), ({"optimize": "true"}, False)):
        assert Reader(run).view("stablehlo", **options).departures[-1].is_idle == is_idle


@needs_enzyme
def test_the_rewrites_say_that_they_are_reruns():
    reader = Reader(run_of(optimize=True))
    [row] = (row for row in reader.view("stablehlo").rows if row.opens)
    inside = reader.ask(protocol.GetInside("stablehlo", row.key, {}))
    assert "Not a timeline" in inside.note and all(each.counts or each.summary for each in inside.rows)


def test_every_rows_address_opens_that_row(shell):
    from ipyhlo_magics import line

    reader = Reader(ipyhlo.code_xla(lambda x: jax.lax.fori_loop(0, 9, lambda _, c: c / 3, x))(ramp(4)))
    for stage in ("jaxpr", "stablehlo", "hlo", "llvm"):
        view = reader.view(stage)
        for row in view.rows:
            named, _, step = line.parse(f"--at {row.address} -q", expects_rest=False).at.partition(":")
            assert (named, views.opened_at(view, step).opening) == (stage, row.key)
    view = reader.view("hlo")
    assert views.opened_at(view, "ALGSIMP").opening == next(
        r.key for r in view.rows if r.changed and r.name == "algsimp"
    )
    assert "Did you mean 'fusion:0'" in views.opened_at(view, "fusoin:0").warnings[0]


@pytest.mark.parametrize(("argument", "why"), [(ramp(4), "^$"), (jax.ShapeDtypeStruct((4,), "float32"), "is abstract")])
def test_a_comparison_says_why_its_two_sides_cannot_be_run(argument, why):
    reader = Reader(ipyhlo.code_xla(scaled)(argument))
    assert re.search(why, reader.ask(protocol.GetOverview({"fastmath": "true"}, None)).obstacle)


def test_a_pin_reaches_another_program_and_the_comparison_opens_with_options_and_inputs():
    first = Reader(ipyhlo.code_hlo(scaled, optimize=True)(ramp(4)))
    second = Reader(ipyhlo.code_xla(scaled)(ramp(4) + 1))
    pins.pin(first.session.base)
    pinned = pins.seen_from(second.session)
    assert not pinned.is_own and pins.seen_from(first.session).is_own
    [causes] = of_kind(second.ask(protocol.GetOverview({}, pinned.token)), protocol.Table, headings=["What differs"])
    assert causes.rows[:2] == [["Only a has optimize=true."], ["The values of v differ."]]
    pins.pin(second.session.base)
    with pytest.raises(ipyhlo.CompileError, match="pinned since"):
        second.ask(protocol.GetComparison(None, {}, pinned.token))
