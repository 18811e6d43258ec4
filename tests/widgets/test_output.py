"""The explorer's Python half, and what stands in for it."""

import json
import os
import re

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
from ipyhlo_widgets import explanations, static_view
from ipyhlo_widgets.session import Session
from programs import case, doubling, needs_enzyme, ramp, sharded

HOSTILE = '</script><img src=x onerror=alert(1)> & "\\n" $x$'


def hostile(x):
    with jax.named_scope(HOSTILE):
        return jnp.sin(x) + jnp.sin(x)  # </script><img src=x onerror=alert(1)>


def session_of(run):
    return Session(run._compilation)


def rows(view):
    return [(row["name"], row["kind"]) for row in view["rows"]]


def test_the_static_view_has_the_passes_that_changed_and_the_final_ir():
    compilation = ipyhlo.code_hlo(hostile, optimize="basic")(ramp(2))._compilation
    for text in (static_view.as_text(compilation, "stablehlo"), static_view.as_html(compilation, "stablehlo")):
        assert "cse" in text and "3 passes changed nothing" in text and "stablehlo.add %0, %0" in text
        assert "Departs from jax.jit: optimize=basic" in text


def test_users_text_stays_text(tmp_path):
    run = ipyhlo.code_xla(hostile)(ramp(2))
    assert "onerror" in run.text()
    assert "<img" not in static_view.as_html(run._compilation, "hlo")
    page = run.save(tmp_path / "report.html").read_text()
    assert "<img" not in page and page.count("</script>") == 2
    assert not re.search(r"(src|href)=[\"']?http", page)


def test_a_report_needs_a_folder_that_exists(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder that exists"):
        ipyhlo.code_xla(jnp.sin)(ramp(2)).save(tmp_path / "absent" / "report.html")


def test_a_report_of_a_failed_compile_holds_the_failure(tmp_path):
    page = ipyhlo.code_xla(doubling(os.abort))(sharded(ramp(64), "x")).save(tmp_path / "report.html").read_text()
    assert "spmd-partitioning failed" in page


def test_a_pass_that_is_off_keeps_its_place_in_the_list():
    session = session_of(ipyhlo.code_hlo(lambda x: hostile(x) / 3, optimize="basic")(ramp(4)))
    view = session.view("stablehlo", {"excluded_passes": "stablehlo:cse"})
    assert rows(view)[2:5] == [("canonicalize", "pass"), ("cse", "off"), ("symbol-dce", "pass")]
    assert view["cell"] == "%%code_hlo optimize=basic excluded_passes=stablehlo:cse"
    session.view("hlo")
    listed = rows(session.view("hlo", {"excluded_passes": "hlo:fusion"}))
    assert listed.index(("algsimp", "pass")) < listed.index(("fusion", "off")) < listed.index(("scheduling", "pass"))


def test_the_explorer_says_whether_the_result_is_jits():
    session = session_of(ipyhlo.code_xla(jnp.sin, debug=True, timeout=99)(ramp(2)))
    assert "exactly what jax.jit runs" in session.view("hlo")["fidelity"]
    assert session.view("hlo", {"fastmath": "true"})["fidelity"] == "Departs from jax.jit: fastmath=true."
    assert "wrong numbers" in session.view("hlo", {"excluded_passes": "hlo:copy-insertion"})["warnings"][0]


@needs_enzyme
def test_an_enzyme_option_without_enzymes_pass_is_pointed_out():
    assert "no effect" in session_of(ipyhlo.code_xla(jnp.sin, no_nan=True)(ramp(2))).view("hlo")["warnings"][0]


def test_the_browser_cannot_move_the_compiler_into_the_kernel():
    with pytest.raises(ipyhlo.CompileError, match="cannot change in the explorer"):
        session_of(ipyhlo.code_xla(jnp.sin)(ramp(2))).view("hlo", {"isolate": "false"})


@pytest.mark.parametrize("name", ["loop_copy", "roll_collectives", "remat_cse"])
def test_every_answer_is_json_and_common_passes_are_explained(name):
    run = case(name, optimize=True)
    session = session_of(run)
    for stage in run._compilation.stages:
        for row in session.view(stage)["rows"]:
            if row["before"] != row["after"]:
                json.dumps([session.diff(row["before"], row["after"]), session.document(row["after"])])
    json.dumps([session.about(), session.insights(), session.compare(other={"optimize": "false"})])
    changed = {step.name for step in run.steps() if step.changed}
    assert len([name for name in changed if explanations.of_pass(name)]) >= 0.8 * len(changed)


def test_a_huge_constant_is_clipped_for_the_browser():
    run = ipyhlo.code_ir(
        f'func.func @main() -> tensor<9000xi8> {{ %0 = stablehlo.constant dense<"0x{"0102" * 4500}">'
        " : tensor<9000xi8>\nreturn %0 : tensor<9000xi8> }"
    )
    session = session_of(run)
    lines = session.document(session.view("stablehlo")["rows"][0]["after"])["lines"]
    assert max(map(len, lines)) < 4100 and "characters" in lines[2]


def test_without_enzyme_the_rest_works_and_its_options_say_why_not():
    session = session_of(ipyhlo.code_hlo(hostile)(ramp(2)))
    if not session.about()["noEnzyme"]:
        pytest.skip("Enzyme is installed")
    assert "optimize=true (basic)" in session.view("stablehlo")["fidelity"]
    for options in ({"no_nan": True}, {"optimize": "enzyme"}, {"optimize": "enzyme-hlo-opt"}):
        with pytest.raises(ipyhlo.OptionError, match="pip install enzyme-ad"):
            session.compilation(options)


def test_a_check_that_nobody_asked_for_gives_up_and_can_then_be_asked_for(monkeypatch):
    monkeypatch.setattr("ipyhlo_widgets.session._UNASKED_SECONDS", 0)
    session = session_of(ipyhlo.code_hlo(lambda x: jnp.where(x > 0, x, 7), optimize="basic")(ramp(2)))
    assert session.check(asked=False) == {"verdict": "not checked", "reason": "it was not done in 0 s.", "waits": True}
    assert session.check(asked=True)["verdict"] == "same result"
