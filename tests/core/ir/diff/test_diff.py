"""Seeded property tests of the parsers and the diff. Programs are made by JAX and printed by the real compilers."""

import functools
import random
import re
from collections import Counter

import jax
import jax.numpy as jnp
import msgspec
import pytest
from jaxlib.mlir import ir

import ipyhlo
from ipyhlo.ir.diff import diff, sequences
from ipyhlo.ir.graph import drawing, layout
from ipyhlo.ir.hlo import parser
from ipyhlo.mlir import opaque, pass_manager
from ipyhlo.stages import table
from ipyhlo.steps.snapshot import Snapshot
from programs import ramp, renamed, step_named

AWKWARD_HLO = """ENTRY %main (a: f32[8]) -> f32[8] {
  %a = f32[8]{0:T(128)} parameter(0), metadata={op_name="a) = {%a}"}
  %b = f32[8]{0} add(f32[8]{0} %a, f32[8]{0} %a), metadata={op_name="b"}, backend_config={"x":"1"}
  %c = f32[8]{0} custom-call(%a), custom_call_target="50%a, metadata={x}"
  %d = f32[8]{0} negate(%b), control-predecessors={%c}
  %e = (f32[8]{0}, f32[8]{0}) tuple(%a, %d)
  %f = c64[] constant((1, 2))
  ROOT %g = f32[8]{0} clamp(%a, %b, %absent)
}"""
SEEDS = range(6)
UNARY = [
    jnp.sin,
    jnp.tanh,
    jnp.transpose,
    lambda x: x * 2.5,
    lambda x: x - x.max(0),
    lambda x: jnp.where(x > 0, x, 0.25),
    lambda x: jnp.sort(x, axis=0),
    lambda x: x + x.argmax(1),
    lambda x: jax.lax.fori_loop(0, 7, lambda i, c: jnp.cos(c) + x, x),
    lambda x: jax.lax.cond(x[0, 0] > 0, jnp.exp, jnp.negative, x),
]
BINARY = [jnp.add, jnp.multiply, jnp.subtract, jnp.matmul]


@functools.cache
def random_run(seed):
    def program(x, y):
        rng, values = random.Random(seed), [x, y]
        with jax.named_scope('odd "name" %0 {, metadata={ loc('):
            for _ in range(14):
                arity = rng.choice((1, 2))
                values.append(rng.choice((UNARY, BINARY)[arity - 1])(*rng.choices(values[-4:], k=arity)))
        return sum(values[2:])

    return ipyhlo.code_xla(program)(ramp(4, 4), ramp(4, 4))


def texts(seed):
    run = random_run(seed)
    return [
        ("mlir", run.text("stablehlo")),
        ("mlir", run.with_options(debug=True).text("stablehlo")),
        ("hlo", run.steps()[0].before),
        ("hlo", run.text("hlo")),
    ]


def between(language, a, b):
    return diff.Diff(Snapshot.of(language, a).listing, Snapshot.of(language, b).listing)


def counts(found):
    return found.added, found.removed, found.modified


@pytest.mark.parametrize("seed", SEEDS)
def test_renaming_and_metadata_are_no_change(seed):
    for language, text in texts(seed):
        other = renamed(re.sub(r'op_name="jit', 'op_name="other', text), random.Random(seed))
        found = between(language, text, other)
        assert other != text and counts(found) == (0, 0, 0)
        assert set(found._alignment.rows.kinds) == {" "}
    assert not between("mlir", texts(seed)[0][1], texts(seed)[1][1])


def edits(listing, rng):
    """Edits of one op: its name, a constant, a type or layout, an operand, or its removal."""
    for op in listing.ops:
        line = listing.lines[op.line]
        if not op.name or op.more_lines or " = " not in line:
            continue
        head, _, body = line.partition(" = ")
        for old, new in (("add", "maximum"), (r"2\.5", "3.5"), ("f32", "f16"), (r"\{1,0\}", "{0,1}")):
            if re.search(old, op.key):
                yield op.line, f"{head} = {re.sub(old, new, body, count=1)}"
        if op.operands and min(slot for _, slot in op.operands) == 0:
            source = listing.ops[op.operands[0][0]]
            earlier = [
                o for o in listing.ops if o.name and o.parent == op.parent and o.line < op.line and o is not source
            ]
            if source.label in body and (others := [o.label for o in earlier if re.fullmatch(r"%[\w.-]+", o.label)]):
                yield op.line, f"{head} = {body.replace(source.label, rng.choice(others), 1)}"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_one_op_edit_is_always_found_and_nothing_far_from_it(seed):
    rng = random.Random(seed)
    for language, text in texts(seed):
        listing = Snapshot.of(language, text).listing
        for at, line in rng.sample(list(edits(listing, rng)), 25):
            edited = "\n".join([*listing.lines[:at], line, *listing.lines[at + 1 :]])
            found = between(language, text, renamed(edited, rng) if language == "mlir" else edited)
            users = len(listing.users(next(i for i, op in enumerate(listing.ops) if op.line == at)))
            rows = found._alignment.rows
            assert at in [after for kind, after in zip(rows.kinds, rows.after) if kind in "+~"], line
            assert found.added == found.removed <= 1 and 1 <= found.added + found.modified <= 1 + users, line


@pytest.mark.parametrize("seed", SEEDS)
def test_every_real_step_accounts_for_every_op_and_line(seed):
    run = random_run(seed).with_options(optimize=True)
    for step in (step for stage in ("stablehlo", "hlo") for step in run.steps(stage) if step.changed):
        found, before, after = step.diff(), step._node.before, step._node.after
        assert found.added - found.removed == sum(after.op_counts.values()) - sum(before.op_counts.values())
        rows = found._alignment.rows
        assert [line for line in rows.after if line >= 0] == list(range(len(after.listing.lines)))
        op_lines = sorted(line for op in before.listing.ops for line in (op.line, *op.more_lines))
        assert sorted(line for line in rows.before if line >= 0) == op_lines
        assert after.op_counts == Counter(op.name for op in after.listing.ops if op.name)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_mlir_parser_agrees_with_mlir(seed):
    for _, text in texts(seed)[:2]:
        module = pass_manager.parse(text)
        generic = Snapshot.of("mlir", module.operation.get_asm(print_generic_op_form=True)).listing
        real = opaque.find_ops(module, lambda op: op.name != "builtin.module")
        assert [(op.name, len(op.operands)) for op in generic.ops if op.name] == [
            (op.name, len(op.operands)) for op in real
        ]
        folded = [op for op in real if op.parent.name != "stablehlo.reduce" or len(op.parent.operands) > 2]
        parsed = [op for op in Snapshot.of("mlir", text).listing.ops if op.name]
        assert [(op.name, len(op.operands)) for op in parsed] == [(op.name, len(op.operands)) for op in folded]
        defined_by = [sorted(v.owner.name for v in op.operands if isinstance(v, ir.OpResult)) for op in folded]
        listing = Snapshot.of("mlir", text).listing
        assert [sorted(listing.ops[at].name for at, slot in op.operands if slot >= 0) for op in parsed] == defined_by


@pytest.mark.parametrize("seed", SEEDS)
def test_the_hlo_parser_agrees_with_xla(seed):
    from ipyhlo.jaxlib_private.bindings import _hlo

    text = random_run(seed).text("hlo")
    listing = parser.parse(text)
    parsed = {op.label[1:]: [listing.ops[at].label[1:] for at, _ in op.operands] for op in listing.ops if op.name}
    computations = _hlo.hlo_module_from_text(text).computations()
    assert parsed == {i.name: [o.name for o in i.operands()] for c in computations for i in c.instructions()}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_earlier_listing_does_not_change_how_hlo_is_read(seed):
    rng = random.Random(seed)
    whole = [step.after for step in random_run(seed).steps() if step.changed]
    damaged = ["\n".join(line for line in text.splitlines() if rng.random() < 0.95) for text in whole]
    for text, other in [*zip(whole[1:], whole), *zip(whole, damaged), *zip(damaged, whole)]:
        alone, helped = (parser.parse(text, like).ops for like in (None, parser.parse(other)))
        assert list(map(msgspec.structs.astuple, helped)) == list(map(msgspec.structs.astuple, alone))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_shortcut_for_usual_instructions_does_not_change_how_hlo_is_read(seed, monkeypatch):
    rng = random.Random(seed)
    whole = [AWKWARD_HLO, *(step.after for step in random_run(seed).steps() if step.changed)]
    damaged = ["\n".join(line[: rng.randrange(8 * len(line) + 1)] for line in text.splitlines()) for text in whole]
    indented = [text.replace("\n  ", "\n" + " " * rng.choice([1, 3, 4])) for text in whole]

    def read():
        return [list(map(msgspec.structs.astuple, parser.parse(text).ops)) for text in whole + damaged + indented]

    quickly = read()
    monkeypatch.setattr(parser, "_usual_instruction", lambda *_: None)
    assert quickly == read()


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_never_breaks_a_parser(seed):
    rng = random.Random(seed)
    for language, text in [*texts(seed), ("jaxpr", random_run(seed).text("jaxpr"))]:
        for _ in range(10):
            lines = text.splitlines()
            del lines[rng.randrange(len(lines))]
            damaged = "\n".join(lines)[: rng.randrange(len(text))]
            found = between(language, text, damaged)
            assert sum(line >= 0 for line in found._alignment.rows.after) == len(found._alignment.after.lines)
            assert len(found._alignment.after.own_sources) == len(found._alignment.after.ops)


def test_a_table_of_locations_may_be_cut_anywhere_or_run_into_the_code():
    text = ipyhlo.code_xla(jnp.sin)(ramp(2)).text()
    head, frames, code = re.match(r"(.*\n)(StackFrames\n.*?\n)\n+(.*)", text, re.DOTALL).groups()
    for damaged in (head + frames + code, *(text[:end] for end in range(len(head + frames)))):
        listing = between("hlo", text, damaged)._alignment.after
        assert len(listing.own_sources) == len(listing.ops)


def test_a_long_alignment_is_done_in_windows(monkeypatch):
    monkeypatch.setattr(sequences, "_WINDOW", 64)
    rng = random.Random(0)
    left = [rng.randrange(30) for _ in range(1000)]
    right = [item for item in left if rng.random() > 0.1]
    pairs = list(sequences.common_subsequence(left, right))
    assert len(pairs) == len(right) and all(left[i] == right[j] for i, j in pairs) and pairs == sorted(pairs)


def test_the_changed_token_is_marked():
    text = ipyhlo.code_hlo(lambda a, b: jnp.sin(a) - b, optimize=False)(ramp(2), ramp(2)).text()
    edited = text.replace("%0, %arg1", "%0, %arg0").replace("%0", "%9")
    found = between("mlir", text, edited)
    [(row, (left, right))] = found._alignment.changed_tokens().items()
    assert [text.splitlines()[row][a:b] for a, b in left] == ["%arg1"]
    assert [edited.splitlines()[row][a:b] for a, b in right] == ["%arg0"]


def test_moving_root_is_a_change():
    text = "HloModule m\nENTRY %e () -> f32[] {\n  ROOT %a = f32[] constant(1)\n  %b = f32[] constant(2)\n}"
    assert counts(between("hlo", text, text.replace("ROOT %a", "%a").replace("%b", "ROOT %b"))) == (0, 0, 1)


def scaled_sine(x):
    y = jnp.sin(x)
    return 2 * y


@pytest.mark.parametrize(("stage", "op"), [("jaxpr", "sin"), ("stablehlo", "stablehlo.sine"), ("hlo", "sine")])
def test_an_op_knows_its_line_and_columns(stage, op):
    listing = ipyhlo.code_hlo(scaled_sine)(ramp(2))._compilation.final(table.named(stage)).listing
    [source] = listing.sources([o.name for o in listing.ops].index(op))
    assert (source.text, source.column, source.end_column) == ("y = jnp.sin(x)", 8, 18)


@pytest.mark.parametrize("debug", [False, True])
def test_a_jaxprs_sources_survive_newlines_and_wide_letters_in_its_text(debug):
    def λλλλλλλλλλλλ(x):
        return jnp.cos(x)

    def program(x):
        jax.debug.print("one\nor two # of:3 {}", x)
        return scaled_sine(jax.jit(λλλλλλλλλλλλ)(x))

    listing = ipyhlo.code_jaxpr(program)(ramp(2))._compilation.final(table.named("jaxpr")).shown(debug).listing
    found = {op.name: [source.text for source in listing.sources(at)] for at, op in enumerate(listing.ops)}
    assert [found[name] for name in ("cos", "sin", "mul")] == [
        ["return jnp.cos(x)"],
        ["y = jnp.sin(x)"],
        ["return 2 * y"],
    ]


def test_a_fusion_knows_all_its_lines():
    listing = ipyhlo.code_xla(scaled_sine)(ramp(2))._compilation.final(table.named("hlo")).listing
    sources = listing.sources([op.name for op in listing.ops].index("fusion"))
    assert {source.text for source in sources} == {"y = jnp.sin(x)", "return 2 * y"}


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_every_real_step_has_a_graph(seed):
    run = random_run(seed).with_options(optimize="basic")
    for step in (step for stage in ("stablehlo", "hlo") for step in run.steps(stage) if step.changed):
        svg = layout.svg(drawing.build(step.diff()._alignment, opened="all").dot)
        assert 0 < svg.count('class="node') <= drawing.MOST_NODES


def test_a_graph_colours_changes_and_folds_fusions():
    step = step_named(ipyhlo.code_xla(scaled_sine)(ramp(2)), "fusion")
    opened, closed = (layout.svg(drawing.build(step.diff()._alignment, opened=o).dot) for o in ("all", "none"))
    assert "node added" in opened and "node moved" in opened and 'class="cluster"' in opened
    assert "node added closed" in closed and 'class="cluster"' not in closed


def test_a_large_graph_shows_the_neighbourhood_and_says_so():
    def long(x):
        for at in range(400):
            x = jnp.sin(x) + jnp.sin(x) if at == 200 else jnp.cos(x)
        return x

    [step] = ipyhlo.code_hlo(long, optimize="cse")(ramp(2)).steps()
    built = drawing.build(step.diff()._alignment)
    assert "neighbourhood of the change" in built.note and "removed" in built.dot
    assert "the selection" in drawing.build(step.diff()._alignment, focus="a5").note


def test_a_control_predecessor_is_no_operand():
    ops = {op.label: op for op in parser.parse(AWKWARD_HLO).ops}
    labels = list(ops)
    assert [labels[at] for at, _ in ops["%d"].operands] == ["%b"]
    assert [labels[at] for at in ops["%d"].predecessors] == ["%c"]


def test_another_control_predecessor_is_a_change():
    texts = (AWKWARD_HLO, AWKWARD_HLO.replace("control-predecessors={%c}", "control-predecessors={%a}"))
    assert repr(diff.Diff(*map(parser.parse, texts))) == "Diff(added=0, removed=0, modified=1)"
