"""IR is found in whatever surrounds it, and is read whichever version printed it."""

import random
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo.options.table import Options
from ipyhlo.programs.supplied import pieces, wrappings
from programs import IR, assert_same, final_counts, ramp


def stepped(x):
    return jnp.where(x > 1, jax.lax.scan(lambda total, row: (total + row, total), 0.0, x)[1], x)


@pytest.fixture(scope="module")
def texts():
    lowered = jax.jit(stepped).lower(ramp(4))
    return [lowered.as_text(debug_info=True), lowered.as_text("hlo", debug_info=True), lowered.compile().as_text()]


def on_each_line(prefix):
    return lambda text: "\n".join(prefix(at) + line for at, line in enumerate(text.split("\n")))


SURROUNDINGS = {
    "glog": on_each_line(lambda at: f"I0{at % 9}12 12:00:{at % 60:02}.123456 {at * 37:>7} dump.cc:{at}] "),
    "ray": on_each_line(lambda at: "\x1b[36m(Worker pid=123, ip=10.0.0.1)\x1b[0m "),
    "numbered": on_each_line(lambda at: f"{at + 1:>6}\t"),
    "quoted": on_each_line(lambda at: "> "),
    "interleaved": on_each_line(lambda at: "W0101 12:00:00.2 9 b.cc:9] slow {\n" * (at == 9) + "[rank0]: "),
    "one message": lambda text: f"INFO:2025-01-01 10:00:00,123:jax:1: The IR: {text}\nINFO:2025-01-01 10:00:01,1: {{",
    "repl": lambda text: f">>> print(lowered.as_text())\n{text}\n>>> ",
    "echo": lambda text: f"In [3]: lowered.as_text()\nOut[3]: {text!r}",
    "prose": lambda text: (
        f"It's odd (see; \"slow {{.\nmodule load cuda\n%3 = stablehlo.add %1, %2\nis it:\n{text}\nBye :)"
    ),
    "markdown": lambda text: (
        f"# Bug\n```python\nf = {{\n'a': x}}\n```\n```\n$ ls\n```\n```mlir\n{text}\n```\n~~~\n{{\n~~~"
    ),
    "indented": lambda text: "Look:\n\n" + textwrap.indent(text, "    "),
    "python": lambda text: f'import jax\ntext = """{text.strip()}"""\nrun(text)',
    "c++": lambda text: f'const char* text = R"(\n{text})";\nTEST(A, B) {{\n  int x = 1;\n}}',
}


def code_in(text):
    found = pieces.Found(wrappings.removed(text)[0])
    return [piece.text(found.lines).split() for piece in found.pieces]


@pytest.mark.parametrize("surrounding", SURROUNDINGS)
def test_ir_is_found_in_what_surrounds_it(texts, surrounding):
    for text in texts:
        assert code_in(SURROUNDINGS[surrounding](text)) == [text.split()]


def test_what_was_taken_off_is_said_and_the_rest_runs(texts, capsys):
    for text in texts:
        run = ipyhlo.code_ir("It is slow.\n" + SURROUNDINGS["glog"](text))
        assert_same(run.execute(ramp(4)), stepped(ramp(4)))
        assert (
            "A prefix like 'I0012 12:00:00" in run.notes[0] and run.notes[1] == "Line 1 was left out, as not being IR."
        )
    assert "A prefix like" in capsys.readouterr().err


def test_an_error_has_the_line_of_the_users_own_text():
    text = "Hello\n\n" + SURROUNDINGS["quoted"]("func.func @main() {\n  return %x : tensor<f32>\n}")
    with pytest.raises(ipyhlo.CompileError, match="line 4, "):
        ipyhlo.code_ir(text)


def function(name, op, calls=""):
    call = (
        f"%y = call @{calls}(%x) : (tensor<2xf32>) -> tensor<2xf32>"
        if calls
        else "%y = stablehlo.abs %x : tensor<2xf32>"
    )
    return f"""func.func @{name}(%x: tensor<2xf32>) -> tensor<2xf32> {{
  {call}  // CHECK: @other {{
  %z = stablehlo.{op} %y : tensor<2xf32>
  return %z : tensor<2xf32>
}}"""


def computation(name, op):
    return f"HloModule {name}\nENTRY e {{\n  x = f32[2] parameter(0)\n  ROOT y = f32[2] {op}(x)\n}}"


@pytest.mark.parametrize("seed", range(30))
def test_each_of_several_modules_is_found_whole(seed):
    rng = random.Random(seed)
    forms = [
        lambda name: computation(name, "negate"),
        lambda name: f"module @{name} {{\n{function('main', 'negate')}\n}}",
        lambda name: (
            f'#loc1 = loc("{name}")\nmodule @{name} {{\n{function("main", "sine")} loc(#loc1)\n}} loc(#loc)\n'
            "#loc = loc(unknown)"
        ),
    ]
    modules = [rng.choice(forms)(f"m{at}") for at in range(rng.randint(2, 5))]
    between = ["\n", "\n// -----\n", "\nand then (this:\n", "\n```\n\n```text\n"]
    found = pieces.Found("".join(module + rng.choice(between) for module in modules))
    assert [piece.name for piece in found.pieces] == [f"m{at}" for at in range(len(modules))]
    assert [piece.text(found.lines).split() for piece in found.pieces] == [module.split() for module in modules]


@pytest.mark.parametrize("seed", range(30))
def test_damaged_text_never_breaks_the_search(texts, seed):
    rng = random.Random(seed)
    lines = rng.choice(list(SURROUNDINGS.values()))(rng.choice(texts)).split("\n")
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(lines))
        lines[at] = rng.choice(["", lines[at][: rng.randrange(60)], rng.choice(lines), "}", '"', "/*", "```"])
    cleaned = wrappings.removed("\n".join(lines))[0]
    found, given = pieces.Found(cleaned), cleaned.split("\n")
    for piece in (piece for piece in found.pieces if not piece.is_bare):
        assert all(theirs.startswith(ours) for ours, theirs in zip(piece.text(found.lines).split("\n"), given))


def test_the_first_module_opens_and_the_option_picks_another():
    text = "\n// -----\n".join([computation("neg", "negate"), function("main", "sqrt"), computation("neg", "abs")])
    run, x = ipyhlo.code_ir(text), np.float32([-4, 9])
    assert run.modules == ["0:neg", "1:main", "2:neg"] and "1:main, 2:neg" in run.notes[0]
    assert run.execute(x).tolist() == [4, -9]
    assert run.with_options(module="@MAIN").execute(x).tolist() == [2, 3]
    assert ipyhlo.code_ir(text, module=2).execute(x).tolist() == [4, 9]
    with pytest.raises(ipyhlo.OptionError, match="2 modules are called neg"):
        run.with_options(module="neg")
    with pytest.raises(ipyhlo.OptionError, match="Did you mean 'main'"):
        run.with_options(module="mian")


def test_functions_with_no_main_are_picked_likewise_and_a_fault_in_one_spares_the_rest(tmp_path):
    parts = function("helper", "sqrt"), function("first", "negate", "helper"), function("bad", "nothing")
    run = ipyhlo.code_ir("\n".join([*parts, function("last", "sign")]))
    assert run.modules == ["0:first", "1:bad", "2:last"]
    assert run.execute(np.float32([-4, 9])).tolist() == [-2, -3] and "sign" not in str(run)
    with pytest.raises(ipyhlo.CompileError, match=r"(?s)line 13.*stablehlo\.nothing.*0:first, 2:last"):
        run.with_options(module="bad")
    stored = ipyhlo.code_ir(run.with_options(module="last").save(tmp_path / "last.ipyhlo"))
    assert stored.with_options().execute(np.float32([-4, 9])).tolist() == [1, 1]


def test_a_comment_sets_nothing():
    comment = "// was num_partitions=4, mhlo.num_replicas = 2, constant({...})\n"
    for text in (computation("m", "negate"), function("main", "negate")):
        run = ipyhlo.code_ir(comment + text)
        assert "num_partitions" not in run.text("hlo") and not run.notes
        assert run.execute(np.float32([1, 2])).tolist() == [-1, -2]


def test_hlo_needs_no_header_but_one_that_was_cut_is_refused():
    adds = "sum {\n  a = f32[] parameter(0)\n  b = f32[] parameter(1)\n  ROOT c = f32[] add(a, b)\n}\n"
    run = ipyhlo.code_ir(adds)
    assert run.execute(2.0, 3.0) == 5 and "No computation is marked ENTRY" in run.notes[0]
    assert ipyhlo.code_ir("x = f32[] parameter(0)\nROOT y = f32[] negate(x)").execute(2.0) == -2
    with pytest.raises(ipyhlo.CompileError, match="truncated before its ENTRY"):
        ipyhlo.code_ir(f"HloModule m, entry_computation_layout={{(f32[4]{{0}})->f32[]}}\n{adds}")
    with pytest.raises(ipyhlo.CompileError, match="protocol buffer"):
        ipyhlo.code_ir('# CHECK: module @main {\nhlo_module {\n  entry_computation_name: "main"\n}')


def test_dense_lists_and_mhlo_are_upgraded():
    x = ramp(4, 6)
    run = ipyhlo.code_ir(IR / "old_dense_attrs.mlir")
    assert_same(run.execute(x), x[:, 1:3])
    assert "upgraded" in run.notes[0]
    run = ipyhlo.code_ir(IR / "torch_old_mhlo.mlir", optimize=True)
    assert_same(run.execute(2.0, x[:3], x[2:]), 2 * x[2:] @ x[:3].T, rtol=1e-6)
    assert "MHLO as StableHLO" in run.notes[0] and "mhlo." not in str(run) and "tuple" not in str(run)


@pytest.mark.parametrize("dialect", ["mhlo", "stablehlo"])
def test_the_oldest_spellings_are_upgraded(dialect):
    text = """func @main(%x: tensor<2x3xf32>, %zero: tensor<f32>) -> tensor<2xi1> {
      %sum = "D.reduce"(%x, %zero) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = D.add %a, %b : tensor<f32>
        "D.return"(%c) : (tensor<f32>) -> ()
      }) {dimensions = dense<1> : tensor<1xi64>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
      %zeros = "D.broadcast"(%zero) {broadcast_sizes = dense<2> : tensor<1xi64>} : (tensor<f32>) -> tensor<2xf32>
      %more = "D.compare"(%sum, %zeros) {comparison_direction = "GT"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
      return %more : tensor<2xi1>
    }""".replace("D.", f"{dialect}.")
    assert ipyhlo.code_ir(text).execute(np.float32([[1, 2, -4], [1, 2, 3]]), 0.0).tolist() == [False, True]


def test_a_test_suites_checks_and_quantized_types_open():
    run = ipyhlo.code_ir(
        """func.func @test(%q: tensor<2x!quant.uniform<i8:f32, 0.5:3>>) {
      %x = stablehlo.uniform_dequantize %q : (tensor<2x!quant.uniform<i8:f32, 0.5:3>>) -> tensor<2xf32>
      check.expect_almost_eq_const %x, dense<[1.0,
        2.0]> : tensor<2xf32>
      check.expect_close %x, %x, max_ulp_difference = 3 : tensor<2xf32>, tensor<2xf32>
      func.return
    }""",
        optimize="cse",
    )
    assert final_counts(run)["stablehlo.custom_call"] == 2 and "max_ulp_difference = 3" in str(run)


def test_an_op_that_xla_lacks_is_named():
    run = ipyhlo.code_ir('func.func @main() {\n  "test.op"() : () -> ()\n  return\n}')
    assert not run.steps("hlo") and "XLA has no test.op" in run.failure.message
    with pytest.raises(ipyhlo.CompileError, match="line 2, column 3: the MLIR here lacks the mine dialect"):
        ipyhlo.code_ir("func.func @main() {\n  mine.op\n  return\n}")


def test_elided_constants_are_not_taken_for_equal():
    run = ipyhlo.code_ir(
        """func.func @main(%x: tensor<20xbf16>) -> tensor<20xbf16> {
      %a = stablehlo.constant dense_resource<__elided__> : tensor<20xbf16>
      %b = stablehlo.constant dense_resource<__elided__> : tensor<20xbf16>
      %c = stablehlo.subtract %a, %b : tensor<20xbf16>
      %d = stablehlo.add %x, %c : tensor<20xbf16>
      return %d : tensor<20xbf16>
    }""",
        optimize=True,
    )
    assert final_counts(run)["stablehlo.constant"] == 2 and final_counts(run, "hlo")["add"] == 1


@pytest.fixture(scope="module")
def polymorphic():
    shape = jax.export.symbolic_shape("2 * b, 2")
    return jax.export.export(jax.jit(lambda x, scale: x.mean(0) * scale))(
        jax.ShapeDtypeStruct(shape, jnp.float32), jnp.float32(0)
    )


def test_a_call_of_a_polymorphic_export_is_refined_as_by_jit(polymorphic):
    x = ramp(4, 2)
    for entry in (ipyhlo.code_hlo, ipyhlo.code_xla):
        assert_same(entry(polymorphic.call)(x, 3.0).execute(), x.mean(0) * 3, rtol=1e-6)
    theirs = ipyhlo.code_ir(jax.jit(polymorphic.call).lower(x, jnp.float32(3)).compile().as_text())
    assert ipyhlo.compare(ipyhlo.code_xla(jax.jit(polymorphic.call))(x, jnp.float32(3)), theirs).stage is None


@pytest.mark.parametrize("form", ["exported", "text", "bytecode"])
def test_polymorphic_ir_takes_example_shapes(polymorphic, form):
    source = {
        "exported": polymorphic,
        "text": polymorphic.mlir_module(),
        "bytecode": polymorphic.mlir_module_serialized,
    }
    x, unsized = ramp(4, 2), ipyhlo.code_ir(source[form])
    assert "f32[?,2]" in repr(unsized) and "shapes=3x2" in unsized.notes[0]
    with pytest.raises(ipyhlo.CompileError, match="unknown size"):
        unsized.execute(x, 3.0)
    for run in (ipyhlo.code_ir(source[form], x, 3.0), unsized.with_options(shapes="4x2")):
        assert "?" not in str(run)
        assert_same(run.execute(x, 3.0), x.mean(0) * 3, rtol=1e-6)
    with pytest.raises((ipyhlo.CompileError, ipyhlo.OptionError), match="remainder"):
        ipyhlo.code_ir(source[form], shapes="3x2")


@pytest.mark.parametrize("spelt", ["3x2,4,scalar", "[3, 2],[4],[]", "f32[3,2], i32[4], ()", [(3, 2), np.ones(4), ()]])
def test_shapes_are_spelt_in_the_usual_ways(spelt):

    assert Options().updated({"shapes": spelt}).example_shapes == ((3, 2), (4,), ())
