"""The panels, the report and the static view of memory, time and communication."""

import jax
import jax.numpy as jnp
import pytest

import fsdp
import ipyhlo
from asking import Reader, of_kind
from ipyhlo.run import compilation_of
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.worker import client
from ipyhlo_widgets import protocol
from ipyhlo_widgets.static_views import static_view
from programs import case, ramp


@pytest.fixture(scope="module")
def sharded_step():
    step, arguments = fsdp.train_step(layers=4, width=64, tokens=256)
    return ipyhlo.code_xla(step)(*arguments)


@pytest.mark.parametrize("panel", ["Memory", "Time", "Collectives"])
def test_the_gutter_is_on_the_final_hlo_and_on_the_users_lines(sharded_step, panel):
    reader = Reader(sharded_step)
    content, result = reader.panel(panel), reader.view("hlo").rows[-1]
    lines = reader.ask(protocol.GetDoc(result.after)).lines
    assert content.gutter.doc == result.after and all(" = " in lines[at] for at in content.gutter.ops)
    [(file, amounts)] = content.gutter.lines.items()
    assert any("jax.nn.gelu" in content.gutter.files[file].lines[line] for line in amounts)
    [flame] = of_kind(content, protocol.Flame)
    for way in flame.ways:
        assert sum(frame.amount.share for frame in way.root.children) == pytest.approx(1, abs=0.01)
    sought = {item.link.place.seek for item in of_kind(content, protocol.Item)}
    assert sought
    assert all(sum(seek in line for line in lines) == 1 for seek in sought)


def test_the_charts_highest_column_is_the_peak(sharded_step):
    [chart] = of_kind(Reader(sharded_step).panel("Memory"), protocol.Chart)
    highest, peak = max(chart.columns, key=lambda column: column.height), sharded_step.memory().peak
    assert highest.place.seek == f"{peak.instruction} = " and highest.line.line == peak.source.line


def test_the_pictures_show_which_devices_hold_which_shard(sharded_step):
    grids = of_kind(Reader(sharded_step).panel("Shardings"), protocol.Grid)
    pictures = {grid.caption: [[tile.text for tile in row] for row in grid.tiles] for grid in grids}
    assert pictures["The mesh"] == pictures["P('fsdp', 'tp')"] == [["0", "1"], ["2", "3"], ["4", "5"], ["6", "7"]]
    assert pictures["P('fsdp')"] == [["0,1"], ["2,3"], ["4,5"], ["6,7"]]
    assert pictures["P(None, 'tp', 'fsdp')"] == [["0", "2", "4", "6"], ["1", "3", "5", "7"]]


def test_the_time_panel_runs_the_program_only_when_asked():
    reader = Reader(ipyhlo.code_xla(lambda x: jnp.tanh(x @ x))(ramp(32, 32)))
    reader.view("hlo")
    calls, estimated = client.XLA.calls, reader.panel("Time")
    assert client.XLA.calls == calls and isinstance(estimated.blocks[0].pieces[0], protocol.Measure)
    assert "estimate" in estimated.blocks[0].text and "estimate" in estimated.gutter.title
    assert all("estimate" in amount.title for amount in estimated.gutter.ops.values())
    measured = reader.ask(protocol.GetPanel("Time", {}, False, measures=True))
    assert measured.blocks[0].text.startswith("It takes") and measured.gutter.title == "Time"


def test_the_static_view_holds_the_answers_and_compiles_nothing_more(sharded_step):
    for run, expected in ((sharded_step, "all-gather over fsdp"), (case("roughness_slices"), "jnp.diff")):
        run.text()
        run.steps("stablehlo")
        calls = client.XLA.calls
        for text in (static_view.as_text(compilation_of(run), HLO), static_view.as_html(compilation_of(run), HLO)):
            assert "The peak is" in text and "An estimate" in text and expected in text and "left out" not in text
        assert client.XLA.calls == calls and "The peak is" not in static_view.as_text(compilation_of(run), STABLEHLO)


def test_a_report_holds_the_measurement_once_one_is_made(tmp_path):
    run = ipyhlo.code_xla(lambda x: jnp.tanh(x @ x))(ramp(32, 32))
    assert "An estimate" in run.save(tmp_path / "report.html").read_text()
    summary = run.profile().summary
    page = run.save(tmp_path / "report.html").read_text()
    assert summary.split(".")[0] in page and "An estimate" not in page and '"name":"Memory"' in page


def test_users_names_stay_text_in_every_result():
    mesh = jax.sharding.AbstractMesh((2,), ("<img>",))
    x = jax.ShapeDtypeStruct((8,), "float32", sharding=jax.sharding.NamedSharding(mesh, jax.P("<img>")))
    run = ipyhlo.code_xla(lambda p: p["`<img>`"].sum())({"`<img>`": x})
    for result in (run.memory(), run.profile(), run.collectives, run.shardings):
        assert "&lt;img&gt;" in result._repr_html_() and "<img" not in result._repr_html_()
