"""The report, and what stands in for the explorer."""

import base64
import gc
import itertools
import os
import re

import jax
import jax.numpy as jnp
import msgspec
import pytest
import zstandard

import ipyhlo
from ipyhlo.analysis.compare.comparison import Comparison
from ipyhlo.run import compilation_of
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.llvm import LLVM
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo_widgets import protocol
from ipyhlo_widgets.reports.report import Contents, page_at
from ipyhlo_widgets.session import Session
from ipyhlo_widgets.static_views import static_view
from programs import doubling, ramp, sharded

HOSTILE = '</script></title></noscript><img src=x onerror=alert(1)> & "\\n" $x$'


def twice(x):
    return jnp.sin(x) + jnp.sin(x)


def hostile(x):
    with jax.named_scope(HOSTILE):
        return twice(x["</script><img>"]) / 3  # </script><img src=x onerror=alert(1)>


def stored_in(page):
    [data] = re.findall(r'<script type="application/json" id="ipyhlo-report">(.*?)</script>', page, re.DOTALL)
    return msgspec.json.decode(data, type=protocol.Report)


def opening_of(report):
    [stored] = (stored for stored in report.answers if stored.question == report.opening)
    chunk = zstandard.ZstdDecompressor().decompressobj().decompress(base64.b64decode(report.chunks[stored.chunk]))
    return msgspec.json.decode(chunk[slice(*stored.span)], type=protocol.View)


def test_the_static_view_has_the_passes_that_changed_and_the_final_ir():
    compilation = compilation_of(ipyhlo.code_hlo(twice, optimize="basic")(ramp(2)))
    for text in (static_view.as_text(compilation, STABLEHLO), static_view.as_html(compilation, STABLEHLO)):
        assert "cse" in text and "3 passes changed nothing" in text and "stablehlo.add %0, %0" in text
        assert "Departs from jax.jit: optimize=basic" in text


def test_the_static_view_of_a_long_program_is_cut_and_says_by_how_much():
    run = ipyhlo.code_hlo(lambda x: sum(x + at for at in range(200)), optimize=False)(ramp(2))
    text = static_view.as_text(compilation_of(run), STABLEHLO)
    lines = run.text().splitlines()
    assert text.splitlines()[-151:] == [*lines[:150], f"… {len(lines) - 150} more lines; run.text() has them all"]


def test_a_report_holds_the_text_diff_and_graph_of_each_step(tmp_path):
    report = stored_in(ipyhlo.code_xla(twice)(ramp(2)).save(tmp_path / "report.html").read_text())
    asked = [stored.question for stored in report.answers]
    changed = [row for row in opening_of(report).rows if row.kind == "pass" and row.changed]
    assert changed
    for row in changed:
        assert protocol.GetDoc(row.before) in asked and protocol.GetDiff(row.before, row.after) in asked
        assert all(protocol.GetGraph(row.before, row.after, "", how, []) in asked for how in ("auto", "all", "none"))


def test_a_small_report_holds_the_diff_from_each_step_to_every_later_one(tmp_path):
    report = stored_in(ipyhlo.code_xla(twice)(ramp(2)).save(tmp_path / "report.html").read_text())
    asked = [stored.question for stored in report.answers]
    pairs = {(a.after, b.after) for a, b in itertools.combinations(opening_of(report).rows, 2) if a.after != b.after}
    assert len(pairs) > 2 and all(protocol.GetDiff(*pair) in asked for pair in pairs)


def test_a_report_holds_the_passes_inside_its_opening_kernel_only_if_asked():
    session = Session(compilation_of(ipyhlo.code_llvm(twice)(ramp(64))))
    for is_asked in (False, True):
        report = stored_in(page_at(session, Contents(LLVM, with_inner_passes=is_asked)))
        inside = protocol.GetInside(LLVM.name, opening_of(report).opening, {})
        assert (inside in [stored.question for stored in report.answers]) == is_asked


def test_users_text_stays_text(tmp_path):
    """It is in the title, the notes, a failure's message, the diffs and the IR."""

    @ipyhlo.register_pass("complain")
    def complain(module):
        raise ValueError("<img src=x>")

    run = ipyhlo.code_xla(hostile)({"</script><img>": ramp(2)})
    marked = ipyhlo.code_ir(
        'func.func @main(%x: tensor<f32>) -> tensor<f32> { %y = stablehlo.abs %x {note = "<img>"} : tensor<f32>\n'
        "return %x : tensor<f32> }",
        optimize="canonicalize",
    )
    failing = run.with_options(optimize="complain")
    assert "<img" in repr(run) and "<img" in run.text() and "<img" in failing.failure.message
    assert "<img" in str(marked.steps()[0].diff())
    for each, stage in ((run, HLO), (failing, STABLEHLO), (marked, STABLEHLO)):
        compilation = compilation_of(each)
        html = static_view.as_html(compilation, stage, Comparison(compilation, compilation))
        assert "&lt;img" in html and "<img" not in html
    page = run.save(tmp_path / "report.html").read_text()
    assert "<img" not in page and [page.count(f"</{tag}>") for tag in ("script", "title", "noscript")] == [2, 1, 1]
    assert "</script><img>" in opening_of(stored_in(page)).title
    assert not re.search(r"(src|href)=[\"']?http", page)


def test_a_report_leaves_the_garbage_collector_as_it_was(tmp_path):
    before = gc.get_threshold()
    ipyhlo.code_xla(jnp.sin)(ramp(2)).save(tmp_path / "report.html")
    assert gc.get_threshold() == before


def test_a_report_needs_a_folder_that_exists(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder that exists"):
        ipyhlo.code_xla(jnp.sin)(ramp(2)).save(tmp_path / "absent" / "report.html")


def test_a_report_of_a_failed_compile_holds_the_failure(tmp_path):
    page = ipyhlo.code_xla(doubling(os.abort))(sharded(ramp(64), "x")).save(tmp_path / "report.html").read_text()
    report = stored_in(page)
    view = opening_of(report)
    assert view.failure.name == "spmd-partitioning" and "SIGABRT" in view.failure.message
    assert (view.rows[-1].kind, view.rows[-1].name, view.rows[-1].key) == ("failed", "spmd-partitioning", view.opening)
    assert protocol.GetDoc(view.rows[-1].after) in [stored.question for stored in report.answers]
    assert "spmd-partitioning failed" in page  # for a reader with no JavaScript
