"""A dump folder is read as it was left. It says what it lacks, and never guesses a pass."""

import os
import random
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
from programs import CASES, names, ramp

UNKNOWN = "(passes not dumped)"
X = ramp(4, 4)


def layer(x):
    return jnp.tanh(x @ x) + x / 3


def loop(x):
    return jax.lax.scan(lambda h, _: (jnp.tanh(h @ x) / 3, None), x, length=4)[0]


def dump(function, folder, passes=None, donate=(), **flags):
    flags |= {"xla_dump_to": str(folder)} | ({"xla_dump_hlo_pass_re": passes} if passes else {})
    return jax.jit(lambda x: function(x), donate_argnums=donate).lower(X).compile(flags)


def changes(run):
    return [(step.name, step.diff().added, step.diff().removed) for step in run.steps() if step.changed]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    dump(layer, folder, ".*")
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    """Without the file of flags, which an older XLA does not write."""
    return shutil.copytree(whole, tmp_path / "copy", ignore=shutil.ignore_patterns("*.debug_options"))


@pytest.fixture(scope="module")
def truth():
    return changes(ipyhlo.code_xla(layer)(X))


def test_a_whole_folder_has_the_steps_of_the_live_run(copy, truth):
    run = ipyhlo.code_ir(copy)
    assert changes(run) == truth and run.notes == []


@pytest.mark.parametrize("passes", ["copy-insertion", "^fusion$", "algsimp|cse", "simplification"])
@pytest.mark.parametrize("has_flags", [True, False])
def test_with_a_narrow_expression_no_change_is_put_on_a_wrong_pass(tmp_path, truth, passes, has_flags):
    dump(layer, tmp_path, passes)
    for file in () if has_flags else tmp_path.glob("*.debug_options"):
        file.unlink()
    run = ipyhlo.code_ir(tmp_path)
    named = [each for each in changes(run) if each[0] != UNKNOWN]
    assert [each for each in named if each[0] != "simplification"] == [  # a pipeline that runs as a pass
        each for each in truth if each[0] in passes.strip("^$").split("|")
    ]
    assert UNKNOWN in run.notes[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_lost_dump_never_moves_a_change_to_another_pass(copy, truth, seed):
    rng = random.Random(seed)
    numbered = sorted(file for file in copy.glob("*.after_*.before_*"))[:-1]
    for file in rng.sample(numbered, rng.randint(1, 8)):
        file.write_bytes(file.read_bytes()[:-30]) if seed % 2 else file.unlink()
    run = ipyhlo.code_ir(copy)
    assert {each for each in changes(run) if not each[0].startswith("(")} <= set(truth)
    assert "missing or truncated" in " ".join(run.notes)


@pytest.mark.parametrize("form", ["xla_dump_hlo_as_long_text", "xla_dump_hlo_to_subfolder", "utf-16", "numbered name"])
def test_other_forms_read_the_same(tmp_path, copy, truth, form):
    if form == "xla_dump_hlo_to_subfolder" and jax.__version_info__ < (0, 12):
        copy = copy.parent
    elif form.startswith("xla"):
        dump(layer, copy := tmp_path / "other", ".*", **{form: "subfolder" in form})
    for file in list(copy.glob("*.txt")):
        if form == "utf-16":
            file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-16"))
        elif form == "numbered name":
            file.rename(copy / file.name.replace("_lambda", "_lambda.3979"))
    assert changes(ipyhlo.code_ir(copy)) == truth


@pytest.mark.parametrize(
    ("damage", "said"), [("stopped", "stopped early"), ("cut", "truncated"), ("empty", "truncated")]
)
def test_a_folder_with_no_whole_result_says_so(copy, whole, damage, said):
    [result] = copy.glob("*after_optimizations.txt")
    result.unlink() if damage == "stopped" else result.write_bytes(result.read_bytes()[: 900 * (damage == "cut")])
    run = ipyhlo.code_ir(copy)
    assert said in run.failure.message and said in run.notes[-1] and said in run.findings.unchecked
    assert str(run) == run.steps()[-1].after
    with pytest.raises(ipyhlo.CompileError, match=said):
        run.collectives  # noqa: B018
    assert "a has no result" in ipyhlo.compare(run, whole).summary


def test_dumps_of_two_compiles_under_one_name_are_not_mixed(copy):
    [file] = copy.glob("*.0003.*")
    shutil.copy(file, copy / file.name.replace("after_", "after_other-"))
    run = ipyhlo.code_ir(copy)
    assert names(run.steps()) == ["(all passes)"] and "Several compiles" in run.notes[0]


def test_a_run_outlasts_its_folder_and_the_working_directory(copy, truth, monkeypatch):
    monkeypatch.chdir(copy.parent)
    run = ipyhlo.code_ir("copy")
    monkeypatch.chdir("/")
    shutil.rmtree(copy)
    assert changes(run) == truth and run.memory().peak_bytes
    with pytest.raises(ipyhlo.CompileError, match="since the folder was opened"):
        run.text("native")


@pytest.mark.parametrize("donate", [(), 0])
def test_a_folders_figures_are_xlas(tmp_path, donate):
    compiled = dump(loop, tmp_path, donate=donate)
    cost, memory = ipyhlo.code_ir(tmp_path).cost, compiled.memory_analysis()
    assert (cost.flops, cost.bytes_accessed) == tuple(
        compiled.cost_analysis()[each] for each in ("flops", "bytes accessed")
    )
    assert (cost.argument_bytes, cost.output_bytes, cost.temporary_bytes, cost.aliased_bytes) == (
        memory.argument_size_in_bytes,
        memory.output_size_in_bytes,
        memory.temp_size_in_bytes,
        memory.alias_size_in_bytes,
    )


def test_a_folder_is_the_same_as_the_live_run_of_its_program(tmp_path):
    dump(loop, tmp_path)
    compared = ipyhlo.compare(tmp_path, ipyhlo.code_xla(loop)(X))
    assert compared.stage is None and not compared.diff("hlo") and "the same" in compared.summary


def test_folders_part_where_they_do(tmp_path, whole):
    dump(loop, tmp_path / "other")
    assert "They differ before any pass" in ipyhlo.compare(whole, tmp_path / "other").summary
    for passes, said in ((".*", "at algsimp"), (None, "The pass is unknown")):
        dump(layer, tmp_path / f"{bool(passes)}", passes, xla_disable_hlo_passes="algsimp")
        assert said in ipyhlo.compare(whole, tmp_path / f"{bool(passes)}").summary


@pytest.fixture(scope="module", params=[".*", ".+"])
def dumps(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    flags = f"--xla_dump_to={folder} --xla_dump_hlo_pass_re={request.param} --xla_dump_emitter_re=llvm"
    subprocess.run([sys.executable, CASES / "roll_collectives.py"], env=os.environ | {"XLA_FLAGS": flags}, check=True)
    return folder


def test_a_dump_folder_is_read_and_left_alone(dumps):
    files = {path: path.stat().st_mtime for path in dumps.rglob("*")}
    run = ipyhlo.code_ir(dumps)
    assert "jit_upwind" in str(run)
    assert names(run.find("all-gather")) == ["spmd-partitioning"]
    assert {collective.pass_name for collective in run.collectives} == {"spmd-partitioning"}
    assert [finding.kind for finding in run.findings] == ["all_gather"]
    assert "define" in run.text("llvm") and "ret" in run.text("native")
    assert "jit_iota" in str(run.with_options(module="iota"))
    with pytest.raises(ipyhlo.OptionError, match="jit_upwind"):
        run.with_options(module="upwnd")
    with pytest.raises(ipyhlo.OptionError, match="read-only"):
        run.with_options(excluded_passes="cse")
    with pytest.raises(ipyhlo.CompileError, match="read-only"):
        run.execute()
    assert run.save(dumps.parent / "report.html").stat().st_size
    assert files == {path: path.stat().st_mtime for path in dumps.rglob("*")}


def test_a_folder_with_no_dumps(tmp_path):
    with pytest.raises(ipyhlo.CompileError, match="--xla_dump_to"):
        ipyhlo.code_ir(tmp_path)
