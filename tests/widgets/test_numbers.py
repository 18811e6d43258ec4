"""The panels for NaNs, blame and reducing, and the first difference."""

import jax.numpy as jnp

import ipyhlo
from asking import Reader
from ipyhlo import activity
from ipyhlo_widgets import protocol
from programs import ramp


def masked(x, keep):
    grown = jnp.exp(x)
    gap = grown - grown.max()
    return gap * (keep > 0).astype(x.dtype)


def lines_of(card):
    return [piece.line - masked.__code__.co_firstlineno for piece in card.pieces if hasattr(piece, "line")]


def test_the_nan_panel_leads_to_the_line_and_to_the_infinity_behind_it():
    [card] = Reader(ipyhlo.code_xla(masked)(jnp.array([1.0, 99.0]), jnp.array([1, 1]))).panel("NaN").blocks
    assert lines_of(card) == [2, 1]
    assert "no NaN" in Reader(ipyhlo.code_xla(jnp.sin)(ramp(2))).panel("NaN").blocks[0].text


def test_blames_remedy_is_a_button_and_the_comparison_says_where_the_values_part():
    reader = Reader(ipyhlo.code_xla(masked)(jnp.array([1.0, 99.0]), jnp.array([1, 0])))
    card, rewrite = reader.panel("Blame").blocks
    assert lines_of(card) == [3] and "select(" in rewrite.text
    cured = reader.view("hlo", *card.pieces[-1].edits).options
    [parted] = reader.ask(protocol.GetFirstDifference({}, cured)).blocks
    assert lines_of(parted) == [3]


def test_after_stop_the_reduce_panel_shows_the_best_so_far():
    @ipyhlo.register_pass("refuse-all")
    def refuse(module):
        raise ValueError("no")

    reader = Reader(ipyhlo.code_hlo(masked, optimize="refuse-all")(ramp(4), ramp(4)))
    watcher = activity.Watcher(lambda text: "trial 2" in text and watcher.stop.set())
    with activity.watching(watcher):
        card, program, report, line = reader.panel("Reduce").blocks
    assert "stopped early" in card.text and "func.func" in program.text and "refuse-all" in report.text
    assert ipyhlo.code_ir(line.text.removeprefix("%code_ir ")).failure.pass_name == "refuse-all"
