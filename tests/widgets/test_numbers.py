"""The panels for NaNs, blame and reducing, and the first difference."""

import jax.numpy as jnp

import ipyhlo
from asking import Reader, of_kind
from ipyhlo import activity
from ipyhlo_widgets import protocol
from programs import ramp


def masked(x, keep):
    grown = jnp.exp(x)
    gap = grown - grown.max()
    return gap * (keep > 0).astype(x.dtype)


def lines_of(content):
    return [piece.line - masked.__code__.co_firstlineno for piece in of_kind(content, protocol.SourceLine)]


def test_the_nan_panel_leads_to_the_line_and_to_the_infinity_behind_it():
    content = Reader(ipyhlo.code_xla(masked)(jnp.array([1.0, 99.0]), jnp.array([1, 1]))).panel("NaN")
    assert lines_of(content) == [2, 1]
    assert "no NaN" in Reader(ipyhlo.code_xla(jnp.sin)(ramp(2))).panel("NaN").blocks[0].text


def test_blames_remedy_is_a_button_and_the_comparison_says_where_the_values_part():
    reader = Reader(ipyhlo.code_xla(masked)(jnp.array([1.0, 99.0]), jnp.array([1, 0])))
    content = reader.panel("Blame")
    assert lines_of(content) == [3]
    assert "select(" in of_kind(content, protocol.Verbatim)[0].text
    cured = reader.view("hlo", *of_kind(content, protocol.Remedy)[0].edits).options
    assert lines_of(reader.ask(protocol.GetFirstDifference({}, cured))) == [3]


def test_after_stop_the_reduce_panel_shows_the_best_so_far():
    @ipyhlo.register_pass("refuse-all")
    def refuse(module):
        raise ValueError("no")

    reader = Reader(ipyhlo.code_hlo(masked, optimize="refuse-all")(ramp(4), ramp(4)))
    watcher = activity.Watcher(lambda text: "trial 2" in text and watcher.stop.set())
    with activity.watching(watcher):
        content = reader.panel("Reduce")
    program, report, line = of_kind(content, protocol.Verbatim)
    assert "stopped early" in of_kind(content, protocol.Advice)[0].text
    assert "func.func" in program.text and "refuse-all" in report.text
    assert ipyhlo.code_ir(line.text.removeprefix("%code_ir ")).failure.pass_name == "refuse-all"
