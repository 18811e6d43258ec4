"""The explorer offers a panel only where it can answer."""

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
from asking import Reader
from ipyhlo_widgets.answers import views
from programs import needs_cuda, ramp

RUNNING = {"NaN", "Blame", "Reduce"}
EVERY = {"Findings", "Memory", "Time", "Cost", *RUNNING}
SHARDED = {"Collectives", "Shardings"}


def wave(x):
    return jnp.sin(x) * 2


def unknown_call(x):
    return jax.ffi.ffi_call("absent", jax.typeof(x))(x)


def dumped(folder):
    jax.jit(lambda x: wave(x)).lower(ramp(3)).compile({"xla_dump_to": str(folder), "xla_dump_hlo_pass_re": ".*"})
    return ipyhlo.code_ir(folder)


def captured(_):
    x = ramp(3)
    with ipyhlo.capture() as compiles:
        jax.jit(lambda x: wave(x))(x)
    return compiles[-1].run


KINDS = [
    pytest.param(lambda _: ipyhlo.code_xla(wave)(ramp(3)), set(), id="a call"),
    pytest.param(lambda _: ipyhlo.code_xla(wave)(jax.ShapeDtypeStruct((3,), "float32")), RUNNING, id="only shapes"),
    pytest.param(lambda _: ipyhlo.code_xla(wave, target="h100")(ramp(3)), RUNNING, id="described", marks=needs_cuda),
    pytest.param(lambda _: ipyhlo.code_ir(jax.jit(wave).lower(ramp(3)).as_text()), {"NaN"}, id="stablehlo"),
    pytest.param(captured, {"NaN"}, id="a capture's record"),
    pytest.param(dumped, RUNNING, id="a dump folder"),
    pytest.param(
        lambda _: ipyhlo.code_ir(jax.jit(wave).lower(ramp(3)).compile().as_text()), {*RUNNING, "Memory"}, id="final hlo"
    ),
]


@pytest.mark.parametrize(("make", "hidden"), KINDS)
def test_what_is_offered_is_answered_and_what_is_hidden_is_refused(tmp_path, make, hidden):
    reader = Reader(make(tmp_path))
    offered = set(reader.view("hlo").panels)
    assert offered == EVERY - hidden
    for name in offered - {"Reduce"}:  # only a run can tell whether a program that compiles has a fault to keep
        assert reader.panel(name).blocks
    for name in hidden:
        with pytest.raises(ipyhlo.CompileError):
            reader.panel(name)


def test_communication_is_offered_on_several_devices_also_for_their_final_hlo():
    x = jax.device_put(ramp(8), jax.NamedSharding(jax.make_mesh((8,), ("x",)), jax.P("x")))
    assert set(Reader(ipyhlo.code_xla(jnp.sum)(x)).view("hlo").panels) == EVERY | SHARDED
    assert set(Reader(ipyhlo.code_ir(jax.jit(jnp.sum).lower(x).compile().as_text())).view("hlo").panels) >= SHARDED


def test_a_toggle_changes_what_is_offered():
    reader = Reader(ipyhlo.code_xla(wave)(ramp(3)))
    assert "Reduce" in reader.view("hlo").panels
    assert "Reduce" not in reader.view("hlo", assert_nonallocating="true").panels


def test_a_failed_compile_offers_only_to_be_reduced():
    view = Reader(ipyhlo.code_xla(unknown_call)(ramp(3))).view("hlo")
    assert view.panels == ["Reduce"]
    assert view.failure.panel == "Reduce"


def test_reduce_it_is_not_offered_for_a_failure_that_cannot(tmp_path):
    dumped(tmp_path)
    next(tmp_path.glob("*after_optimizations.txt")).unlink()
    assert Reader(ipyhlo.code_ir(tmp_path)).view("hlo").failure.panel == ""
    assert Reader(ipyhlo.code_xla(wave, assert_nonallocating=True)(ramp(3))).view("hlo").failure.panel == ""


def test_a_report_has_no_panel_that_runs_the_program():
    session = Reader(ipyhlo.code_xla(wave)(ramp(3))).session
    assert {tab.name for tab in views.about(session, is_live=False).panels} == SHARDED | EVERY - RUNNING
