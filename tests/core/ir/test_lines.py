"""Whose line it is: which cell's, the user's or a library's, or that of pasted IR."""

import bz2
import gzip
import json
import lzma
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import zstandard

import ipyhlo
from programs import ramp

MLIR = """\
func.func @main(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = stablehlo.tanh %a : tensor<64x64xf32>

  %1 = stablehlo.dot_general %0, %a, contracting_dims = [1] x [0]
    : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %1 : tensor<64x64xf32>
}
"""
HLO = """\
HloModule m{}
sum {{ x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT z = f32[] add(x, y) }}

ENTRY e {{
  x = f32[64,64]{{1,0}} parameter(0)
  // z = f32[] is only a comment
  z = f32[64,64]{{1,0}} dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
  zero = f32[] constant(0)
  ROOT y = f32[64]{{0}} reduce(z, zero), dimensions={{0}}, to_apply=sum, metadata={{op_name="mine"}}
}}
"""
TILED = """\
HloModule m, is_scheduled=true
ENTRY e {{
  x = {} parameter(0)
  ROOT y = {} bitcast(x)
}}
"""


def test_two_cells_go_by_the_names_that_ipython_gives_them(shell):
    shell.run("def helper(v):\n    return jnp.sort(v)")
    run = shell.run("%%code_xla -q -o run\njnp.tanh(helper(x))")
    assert {str(line.source) for line in run.profile().lines} == {
        "In[2]:2: return jnp.sort(v)",
        "In[3]:2: jnp.tanh(helper(x))",
    }
    assert "line 2 of In[" in run.memory().summary


def test_a_stored_cell_keeps_its_name(shell, tmp_path):
    run = shell.run("%%code_xla -q -o run\njnp.tanh(x)")
    [line] = ipyhlo.code_ir(run.save(tmp_path / "r.ipyhlo")).profile().lines
    assert str(line.source) == "In[2]:2: jnp.tanh(x)"


@pytest.mark.parametrize(
    ("path", "record", "is_library"),
    [
        ("layers/core.py", "layers/core.py,,\n", True),  # as after pip install --target
        ("optax/_src/core.py", "", True),  # a clone
        ("layers/core.py", "other/core.py,,\n", False),
        ("flax/core.py", "", False),
    ],
)
def test_a_library_outside_site_packages_is_not_the_users(tmp_path, path, record, is_library):
    file = tmp_path / path
    file.parent.mkdir(parents=True)
    file.write_text("import jax.numpy as jnp\ndef layer(v):\n    return jnp.tanh(v)\n")
    file.with_name("__init__.py").touch()
    (tmp_path / "some-1.0.dist-info").mkdir()
    (tmp_path / "some-1.0.dist-info" / "RECORD").write_text(record)
    layer = runpy.run_path(str(file))["layer"]
    [line] = ipyhlo.code_xla(lambda v: layer(v))(jax.ShapeDtypeStruct((4,), "float32")).profile().lines
    assert line.source.file == (__file__ if is_library else str(file))


@pytest.mark.parametrize(
    ("text", "line", "start"),
    [
        (MLIR, 4, "%1 = stablehlo.dot_general"),
        (HLO.format(""), 9, "z = "),
        (HLO.format(", is_scheduled=true"), 9, "z = "),
    ],
    ids=["mlir", "hlo", "hlo as it is"],
)
@pytest.mark.parametrize("title", ["", "From a bug report:\n\n"])
def test_pasted_ir_has_the_lines_of_its_text(text, line, start, title, tmp_path):
    run = ipyhlo.code_ir(title + text)
    for each in (run, ipyhlo.code_ir(run.save(tmp_path / "r.ipyhlo"))):
        source = each.profile().lines[0].source
        assert (source.label, source.line) == ("the IR", line + title.count("\n"))
        assert source.text.startswith(start)


def test_hlo_as_it_is_gains_no_metadata():
    assert "source_line" not in ipyhlo.code_ir(HLO.format(", is_scheduled=true")).text()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("f32[1]{0:T(128)}", "f32[]{:T(128)}", lambda x: x[0]),
        ("f32[16,256]{1,0:T(8,128)}", "f32[2,8,256]{2,1,0:T(8,128)S(1)}", lambda x: x.reshape(2, 8, 256)),
        ("f32[16,256]{1,0:T(8,128)}", "f32[256,16]{0,1:T(8,128)}", lambda x: x.T),
    ],
)
def test_a_tpus_bitcast_compiles_again(old, new, expected):
    x = ramp(*json.loads(old[3 : old.index("{")]))
    np.testing.assert_array_equal(ipyhlo.code_ir(TILED.format(old, new), target="cpu").execute(x), expected(x))


def test_a_bitcast_that_takes_tiles_apart_is_not_passed_off_as_a_reshape():
    with pytest.raises(ipyhlo.CompileError, match="Cannot compile"):
        ipyhlo.code_ir(TILED.format("f32[16,256]{1,0:T(8,128)}", "f32[2,2,8,128]{3,2,1,0:T(8,128)}"), target="cpu")


WRAPPED = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zstd": lambda text: zstandard.compress(text.encode()),
    "one record": lambda text: (json.dumps({"msg": "started"}) + "\n" + json.dumps({"t": 1, "msg": text})).encode(),
    "a document": lambda text: json.dumps([{"payload": {"message": text}}], indent=2).encode(),
    "a record for each line": lambda text: "\n".join(json.dumps({"log": l + "\n"}) for l in text.split("\n")).encode(),  # noqa: E741
}


@pytest.mark.parametrize("wrapping", WRAPPED)
def test_compressed_ir_and_a_json_log_open(wrapping, tmp_path):
    (path := tmp_path / "m.log").write_bytes(WRAPPED[wrapping](jax.jit(jnp.sin).lower(ramp(3)).as_text("hlo")))
    np.testing.assert_allclose(ipyhlo.code_ir(path).execute(ramp(3)), np.sin(ramp(3)), rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (MLIR.encode() + b"// log\n" * 2_000, "m.log is too large: it has over 10,000 bytes"),
        (gzip.compress(MLIR.encode() + b" " * 20_000), "Unpacked, m.log is too large"),
        (gzip.compress(MLIR.encode())[:40], "damaged gzip file"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
    ],
    ids=["large", "large once unpacked", "cut short", "zip"],
)
def test_a_file_is_refused_for_the_right_reason(data, said, tmp_path):
    (path := tmp_path / "m.log").write_bytes(data)
    with pytest.raises(ipyhlo.CompileError, match=said):
        ipyhlo.code_ir(path, max_ops=10)
