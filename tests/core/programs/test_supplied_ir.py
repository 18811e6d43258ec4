import codecs
import io
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from programs import assert_same, ramp

BARE = """// RUN: stablehlo-opt %s | FileCheck %s
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: chlo.sinh
  %0 = chlo.sinh %x : tensor<2xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
REACTANT = """module @reactant_f attributes {mhlo.num_partitions = 1 : i64, mhlo.num_replicas = 1 : i64} {
  func.func @main(%arg0: tensor<2xf32> {enzymexla.memory_effects = [], tf.aliasing_output = 0 : i32}) -> tensor<2xf32>
      attributes {enzymexla.memory_effects = []} {
    %0 = stablehlo.add %arg0, %arg0 {enzymexla.no_nan = [#enzymexla<guaranteed NOTGUARANTEED>]} : tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}"""
HLO = """HloModule double
ENTRY main {
  x = f32[2] parameter(0)
  ROOT y = f32[2] add(x, x)
}"""
ENCODINGS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "fenced": lambda text: f"Here it is:\n```mlir\n{text}\n```\nThanks!".encode(),
    "no-break spaces": lambda text: text.replace("  ", "\xa0 ").encode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", [BARE, HLO], ids=["mlir", "hlo"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, text, encoding):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my model.TXT").write_bytes(ENCODINGS[encoding](text))
    assert ipyhlo.code_ir("~/my model.TXT").text("stablehlo") == ipyhlo.code_ir(text).text("stablehlo")


def test_text_takes_the_same_options_and_executes():
    run = ipyhlo.code_ir(BARE.replace("@main", "@other"), legalize_chlo_to_stablehlo=True)
    assert "chlo." not in str(run)
    np.testing.assert_allclose(run.execute(np.ones(2)), np.sinh([1, 1]), rtol=1e-6)
    with pytest.raises(ipyhlo.CompileError, match="pass them to execute"):
        run.execute()
    with pytest.raises(ipyhlo.CompileError, match="needs a jaxpr"):
        run.text("jaxpr")


@pytest.mark.parametrize("optimize", [False, True])
def test_text_as_reactant_prints_it(optimize):
    run = ipyhlo.code_ir(REACTANT, optimize=optimize)
    assert run.execute(np.ones(2)).tolist() == [2, 2]
    assert "alias" in run.text("hlo") and "alias" not in run.with_options(donated_args="none").text("hlo")


def f(p, unused):
    return {"out": jnp.sinh(p["x"]) * 2}


def bytecode(lowered):
    output = io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(output)
    return output.getvalue()


@pytest.mark.parametrize("form", ["traced", "lowered", "exported", "exported for two platforms"])
def test_jaxs_own_objects_keep_their_pytrees(form):
    arguments = ({"x": ramp(3)}, ramp(5))
    source = {
        "traced": lambda: jax.jit(f).trace(*arguments),
        "lowered": lambda: jax.jit(f).lower(*arguments),
        "exported": lambda: jax.export.export(jax.jit(f))(*arguments),
        "exported for two platforms": lambda: jax.export.export(jax.jit(f), platforms=["cuda", "cpu"])(*arguments),
    }[form]()
    assert_same(ipyhlo.code_ir(source, optimize="basic").execute(*arguments), f(*arguments), rtol=1e-6)


@pytest.mark.parametrize("form", ["text", "located text", "bytecode", "portable", "hlo", "optimized hlo"])
def test_files_that_jax_writes(tmp_path, form):
    lowered = jax.jit(f).lower({"x": ramp(3)}, 0)
    content = {
        "text": lambda: lowered.as_text().encode(),
        "located text": lambda: lowered.as_text(debug_info=True).encode(),
        "bytecode": lambda: bytecode(lowered),
        "portable": lambda: jax.export.export(jax.jit(f))({"x": ramp(3)}, 0).mlir_module_serialized,
        "hlo": lambda: lowered.as_text("hlo").encode(),
        "optimized hlo": lambda: lowered.compile().as_text().encode(),
    }[form]()
    (tmp_path / "f").write_bytes(content)
    run = ipyhlo.code_ir(tmp_path / "f")
    assert str(run).startswith("HloModule" if "hlo" in form else "module")
    np.testing.assert_allclose(run.execute(ramp(3)), f({"x": ramp(3)}, 0)["out"], rtol=1e-6)


def test_elided_constants_are_never_computed_with():
    run = ipyhlo.code_ir(HLO.replace("[2]", "[20]").replace("parameter(0)", "constant({...})"))
    assert run.steps() and "made-up values" in run.notes[0]
    with pytest.raises(ipyhlo.CompileError, match="elided"):
        run.execute()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (BARE.replace("%x :", "%y :").encode(), "line 4, column 18: use of undeclared SSA value"),
        (f"```\n{BARE.replace('%x :', '%y :')}```".encode(), "line 5, column 18"),
        (HLO.replace("add", "plus").encode(), "line 4, column 19"),
        (BARE[:-12].encode(), "truncated"),
        (HLO[:-2].encode(), "truncated"),
        (bytecode(jax.jit(jnp.sin).lower(1.0))[:60], "truncated"),
        (b"", "is empty"),
        (b"// only a comment\n", "is empty"),
        (b"import jax\nx = 1\n", "wrong kind of file"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "wrong kind of file"),
        (b"module {}", "no function"),
    ],
)
def test_a_bad_file_is_named_as_such(tmp_path, content, said):
    (tmp_path / "bad.mlir").write_bytes(content)
    with pytest.raises(ipyhlo.CompileError, match=said) as raised:
        ipyhlo.code_ir(tmp_path / "bad.mlir")
    assert "bad.mlir" in str(raised.value)


def test_a_missing_file_a_pipe_and_a_huge_file_are_refused_without_reading(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(1 << 33)
    for name, said in (("absent", "does not exist"), ("pipe", "not a regular file"), ("huge", "max_ops=")):
        with pytest.raises((FileNotFoundError, ipyhlo.CompileError), match=said):
            ipyhlo.code_ir(tmp_path / name)


def test_a_custom_call_that_the_backend_lacks_is_named():
    check = (
        "stablehlo.custom_call @check.expect_eq(%x, %0) {has_side_effect = true} : (tensor<2xf32>, tensor<2xf32>) -> ()"
    )
    run = ipyhlo.code_ir(BARE.replace("  return", f"  {check}\n  return"))
    run.steps("hlo")
    assert "check.expect_eq" in run.failure.message
    with pytest.raises(ipyhlo.CompileError, match=r"check\.expect_eq"):
        run.execute(np.ones(2))


def test_utf_16_with_no_mark_is_refused_with_its_cure():
    with pytest.raises(ipyhlo.CompileError, match="no byte order mark, save it as UTF-8"):
        ipyhlo.code_ir("func.func @main() { return }".encode("utf-16-le"))
