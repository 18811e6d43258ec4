"""Stored runs: what goes in comes out, here or under another JAX, and a bad file is named for what it is."""

import hashlib
import json
import linecache
import random
import re
import runpy
import struct

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import zstandard

import ipyhlo
from asking import Reader
from ipyhlo.analysis.findings import table
from ipyhlo.run import compilation_of
from ipyhlo.steps.blob import Blob
from ipyhlo.stored import archive
from ipyhlo.worker import client
from programs import ROOT, assert_same, case, needs_cuda, needs_enzyme, ramp, sharded

RUN, CAPTURE = (ROOT / "tests" / "data" / f"{name}_v1.ipyhlo" for name in ("run", "capture"))
SECRET = "on a line that no op comes from"
HEAD = b"ipyhlo stored run, version 1\n"
SAMPLE_STAGES = {
    "jaxpr": (1, "21fef024"),
    "stablehlo": (4, "f1cdef2b"),
    "hlo": (144, "ac4cb594"),
    "llvm": (7, "e3bcc069"),
    "native": (7, "cfeb74ae"),
}
IS_THE_SAMPLES_JAX = jax.__version__ == "0.10.2"


def reopened(run, folder):
    return ipyhlo.code_ir(run.save(folder / "step.ipyhlo"))


def without_folders(text):
    return re.sub(r'(?m)^(\d+ ").*/', r"\1", text)


def steps(run, stage):
    sides = ((step, map(without_folders, (step.before, step.after))) for step in run.steps(stage))
    return [(step.id, step.changed, step.seconds, *texts) for step, texts in sides]


def packed(payload, head=HEAD):
    frame = zstandard.compress(payload)
    return head + struct.pack("<Q", len(frame)) + frame


def rewritten(path, change):
    """By docs/reference/formats.md alone."""
    table, _, texts = zstandard.decompress(path.read_bytes()[len(HEAD) + 8 :]).partition(b"\n")
    *entries, (size, _) = json.loads(table)
    contents = json.loads(texts[-size:])
    change(contents)
    new = json.dumps(contents).encode()
    return packed(json.dumps([*entries, [len(new), []]]).encode() + b"\n" + texts[:-size] + new)


def test_the_sample_of_version_1_opens_whole_with_no_compiler(monkeypatch):
    """The figures are those that jax 0.10.2 gave when it was stored."""
    monkeypatch.setattr(client.Lane, "call", None)
    run = ipyhlo.code_ir(RUN)
    stages = {
        stage: (len(run.steps(stage)), hashlib.sha256(run.text(stage).encode()).hexdigest()[:8])
        for stage in ("jaxpr", "stablehlo", "hlo", "llvm", "native")
    }
    assert stages == SAMPLE_STAGES
    assert repr(run) == "<Run of step(w: f32[8,8], batch['x']: f32[4,8]), as stored>" and str(run) == run.text(
        "stablehlo"
    )
    assert (run.memory().peak_bytes, run.cost.flops, run.cost.aliased_bytes) == (5508, 4674, 256)
    [collective] = run.collectives
    assert collective.axes == ("rows",) and str(collective.source) == "step.py:13: return w - rate * scores.sum() / 3"
    assert run.findings == [] and "needs the values of the arguments" in run.findings.unchecked


def test_the_sample_is_compiled_again_only_on_request_and_says_so(capsys):
    run = ipyhlo.code_ir(RUN)
    assert "as they were stored, from jax 0.10.2" in Reader(run).view("hlo").fidelity and not capsys.readouterr().err
    again = run.with_options(excluded_passes=[])
    assert (
        "compiled again here" in repr(again) and " divide(" in run.text("hlo") and " divide(" not in again.text("hlo")
    )
    said = f"Compiled again here, by jax {jax.__version__}, from a module that jax 0.10.2 lowered."
    assert said in capsys.readouterr().err and said in Reader(run).view("hlo", fastmath="true").fidelity
    w, x = np.ones((8, 8), np.float32), np.ones((4, 8), np.float32)
    table = np.arange(1024, dtype=np.float32).reshape(128, 8) % 7
    np.testing.assert_allclose(again.execute(w, x), w - 0.5 * (np.tanh(x @ w) @ table.T).sum() / 3, rtol=1e-5)
    summary = ipyhlo.compare(RUN, again).summary
    assert "Only a has excluded_passes" in summary
    assert (f"a was compiled by jax 0.10.2, and b by jax {jax.__version__}" in summary) != IS_THE_SAMPLES_JAX


def test_the_sample_capture_of_version_1_opens_whole(tmp_path):
    compiles = ipyhlo.code_ir(CAPTURE)
    assert [(each.name, each.is_eager, each.since) for each in compiles[1:]] == [
        ("broadcast_in_dim", True, None),
        ("step", False, None),
        ("step", False, 2),
        ("<lambda>", False, None),
    ]
    assert compiles[3].reason.startswith("The static value of rate changed from 0.5 to 0.25. If it")
    assert str(compiles[3].source) == "step.py:24: jitted(jnp.ones((8, 8)), batch, rate)"
    assert "absent" in compiles[4].failure.message and "as stored" in repr(compiles[3].run)
    assert "compiled again here" in repr(compiles[2].run) and "all-reduce" in compiles[2].run.text()
    assert "rate is 0.5 in a and 0.25 in b" in ipyhlo.compare(compiles[2], compiles[3]).summary
    copy = ipyhlo.code_ir(compiles.save(tmp_path / "copy.ipyhlo"))
    assert repr(copy) == repr(compiles) and steps(copy[3].run, "hlo") == steps(compiles[3].run, "hlo")
    assert ipyhlo.code_ir(CAPTURE, module="step").text() == compiles[3].run.text()
    with pytest.raises(ipyhlo.OptionError, match="module=0"):
        ipyhlo.code_ir(CAPTURE, fastmath=True)


def test_a_run_comes_back_with_its_steps_answers_and_explorer(tmp_path):
    weights = ramp(8, 600)

    def step(state, key):
        noise = jax.random.normal(key, (8, 8), jnp.bfloat16)
        return {"w": jnp.roll(state["w"], 1, 0) + (noise @ weights).sum()}

    jitted = jax.jit(step, donate_argnums=0)
    run = ipyhlo.code_hlo(jitted, optimize="basic")({"w": sharded(ramp(8, 8), "x", "y")}, jax.random.key(0))
    stored = reopened(run, tmp_path)
    for stage in ("jaxpr", "stablehlo", "hlo"):
        assert steps(stored, stage) == steps(run, stage)
    assert stored.cost == run.cost and str(stored) == str(run)
    for question in (lambda r: r.memory(), lambda r: r.collectives, lambda r: r.shardings):
        assert repr(question(stored)) == repr(question(run))
    assert ipyhlo.compare(stored, run).summary == "They are the same at every stage."
    assert without_folders(stored.with_options().text("hlo")) == without_folders(run.text("hlo"))
    assert Reader(stored).view("stablehlo").rows[1].switch == Reader(run).view("stablehlo").rows[1].switch


@pytest.mark.parametrize("name", ["donation_unusable", "unrolled_updates", "loop_copy"])
def test_the_findings_are_the_same_and_no_remedy_is_tried_with_another_compiler(name, tmp_path):
    run = case(name)
    found = reopened(run, tmp_path).findings
    assert [(f.kind, str(f.source)) for f in found] == [
        (f.kind, str(f.source)) for f in table.untried(compilation_of(run))
    ]
    assert not any(finding.remedy for finding in found)


def test_lines_are_those_that_were_stored_though_the_file_has_changed(tmp_path):
    script = tmp_path / "model.py"
    code = (
        "import jax.numpy as jnp\nSECRET = {!r}\nTABLE = jnp.full(400, {})\ndef f(x):\n    return jnp.{}(x) + TABLE\n"
    )

    def version(constant, op):
        script.write_text(code.format(SECRET, constant, op))
        linecache.checkcache()
        return ipyhlo.code_xla(runpy.run_path(str(script))["f"])(ramp(400))

    path = version(1.0, "sin").save(tmp_path / "old.ipyhlo")
    assert "captured constant TABLE (f32[400], used at model.py:5" in ipyhlo.compare(path, version(2.0, "sin")).summary
    new, old = version(1.0, "tanh"), ipyhlo.code_ir(path)
    assert "1 and 0 sin" in ipyhlo.compare(str(path), new).summary
    for run, op in ((old, "sin"), (old.with_options(fastmath=True), "sin"), (new, "tanh")):
        assert {b.source.text for b in run.memory().buffers if b.kind == "output"} == {f"return jnp.{op}(x) + TABLE"}
        doc = Reader(run).view("hlo").docs[0]
        [file] = (each for each in doc.files.values() if each.label == "model.py")
        assert file.lines[5] == f"    return jnp.{op}(x) + TABLE"
    assert SECRET.encode() not in zstandard.decompress(path.read_bytes()[len(HEAD) + 8 :])


def test_a_stage_that_was_not_stored_comes_only_from_the_same_compiler(tmp_path, capsys):
    run = ipyhlo.code_xla(jnp.tanh)(ramp(3))
    path = run.save(tmp_path / "step.IPYHLO")
    assert ipyhlo.code_ir(path).text("llvm") == run.text("llvm") and "compiled here" in capsys.readouterr().err
    other = ipyhlo.code_ir(rewritten(path, lambda c: c["run"]["versions"].update(jax="0.9", jaxlib="0.9")))
    with pytest.raises(ipyhlo.CompileError, match=r"holds no llvm stage.*with_options"):
        other.text("llvm")
    assert "kernels were not stored" in ipyhlo.compare(other, run).summary
    assert "as they were stored" in other.save(tmp_path / "report.html").read_text()
    assert_same(other.execute(ramp(3)), run.execute())


def test_a_failure_supplied_ir_and_a_dump_folder_are_stored_too(tmp_path):
    failing = ipyhlo.code_xla(lambda x: jax.ffi.ffi_call("absent", jax.typeof(x))(x))(ramp(2))
    assert reopened(failing, tmp_path).failure.message == failing.failure.message
    lowered = jax.jit(lambda x: jnp.sin(x) * 2).lower(ramp(3))
    lowered.compile({"xla_dump_to": str(tmp_path / "dump"), "xla_dump_hlo_pass_re": ".*"})
    for source in (lowered.as_text(), tmp_path / "dump"):
        run = ipyhlo.code_ir(source)
        stored = reopened(run, tmp_path)
        assert steps(stored, "hlo") == steps(run, "hlo") and repr(stored.memory()) == repr(run.memory())
        assert stored.widget.start["rows"]
    with pytest.raises(ipyhlo.OptionError, match="Compiling it again needs a module"):
        stored.with_options()


@needs_enzyme
def test_rewrites_are_not_passed_off_as_none(tmp_path):
    stored = reopened(ipyhlo.code_hlo(lambda x: jnp.negative(-x))(ramp(2)), tmp_path)
    with pytest.raises(ipyhlo.CompileError, match="with_options"):
        next(step for step in stored.steps() if step.name == "enzyme-hlo-patterns").rewrites()


@needs_cuda
def test_a_run_from_a_gpu_opens_where_there_is_none(tmp_path):
    run = ipyhlo.code_xla(jnp.tanh, target="h100")(ramp(300))
    stored = ipyhlo.code_ir(rewritten(run.save(tmp_path / "gpu.ipyhlo"), lambda c: c["run"].pop("options")))
    assert stored.memory().capacity_bytes == run.memory().capacity_bytes and "H100" in stored.profile().summary
    assert "target=h100 compiles for a card that is not there" in stored.with_options().failure.message
    assert without_folders(stored.with_options(target="h100").text()) == without_folders(run.text())


def test_a_files_xla_flags_apply_but_it_moves_no_guard_names_no_file_and_runs_nothing(tmp_path):
    def change(contents):
        contents["run"]["options"] = {"isolate": False, "xla_gpu_cuda_data_dir": str(tmp_path)}
        contents["run"]["program"]["xla_flags"] = f"--xla_disable_hlo_passes=algsimp --xla_dump_to={tmp_path}/dump"

    path = ipyhlo.code_xla(lambda x: x / 3)(ramp(2)).save(tmp_path / "step.ipyhlo")
    again = ipyhlo.code_ir(rewritten(path, change)).with_options()
    view = Reader(again).view("hlo")
    assert " divide(" in again.text() and view.values["isolate"] == "true" and not view.flags
    assert "leaves out xla_gpu_cuda_data_dir" in view.warnings[0] and not (tmp_path / "dump").exists()
    assert not reopened(ipyhlo.code_xla(lambda: jnp.arange(3.0))(), tmp_path).profile().is_measured


BAD = {
    "empty": (b"", "is empty: it was truncated"),
    "cut in its header": (HEAD[:12], "is truncated"),
    "cut": (RUN.read_bytes()[:-1], "is truncated: it has"),
    "foreign": (b"PK\x03\x04" + bytes(100), "not a stored run"),
    "pickle": (b"cos\nsystem\n(S'true'\ntR.", "not a stored run"),
    "newer": (b"ipyhlo stored run, version 2\n", "newer ipyhlo.*Upgrade"),
    "line endings": (RUN.read_bytes().replace(b"\n", b"\r\n"), "is damaged.*as binary"),
    "bomb": (packed(json.dumps([[1 << 30, []]] * 5 + [[2, []]]).encode() + b"\n"), "too large.*limit is 4,294,967,296"),
    "bomb of literals": (
        packed(json.dumps([[1 << 25, []], [0, [[0, 0]] * 200], [2, []]]).encode() + b"\n"),
        "too large",
    ),
    "endless table": (packed(b"[" + b" " * (9 << 20)), "too large"),
    "more than it says": (packed(b"[[2,[]]]\n{}" + bytes(1 << 20)), "is damaged"),
    "no texts": (packed(b"[]\n"), "is damaged"),
    "nothing": (packed(b'[[14,[]]]\n{"sources":{}}'), "neither a run nor a capture"),
    "no such text": (rewritten(RUN, lambda c: c["run"]["program"].update(module=999)), "is damaged.*no such text"),
    "no such entry": (rewritten(RUN, lambda c: c["run"].update(entry="code_x")), "is damaged"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_named_for_what_it_is(kind, tmp_path):
    data, said = BAD[kind]
    (tmp_path / "bad.ipyhlo").write_bytes(data)
    with pytest.raises(ipyhlo.CompileError, match=f"^bad.ipyhlo .*{said}"):
        ipyhlo.code_ir(tmp_path / "bad.ipyhlo")


def test_no_cut_or_changed_byte_opens_as_something_else():
    rng, whole = random.Random(14), RUN.read_bytes()
    text = ipyhlo.code_ir(whole).text("hlo")
    for _ in range(150):
        at = rng.randrange(len(HEAD), len(whole))
        with pytest.raises(ipyhlo.CompileError, match="truncated"):
            ipyhlo.code_ir(whole[:at])
        try:
            assert (
                ipyhlo.code_ir(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]).text("hlo")
                == text
            )
        except ipyhlo.CompileError as error:
            assert "damaged" in str(error) or "truncated" in str(error) or "too large" in str(error)


def test_a_text_with_long_literals_comes_apart_and_together():
    rng = random.Random(14)
    for _ in range(50):
        pieces = [rng.choice(["é", "", "x = ", f'"0x{rng.randbytes(rng.choice([4, 3_000])).hex()}"']) for _ in range(6)]
        blob = Blob.of("".join(pieces))
        assert Blob.joined(blob.own_bytes, blob.insertions) is blob and len(blob.own_bytes) == blob.own_size


def test_a_save_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    run, path = ipyhlo.code_ir(RUN), tmp_path / "step.ipyhlo"
    path.write_bytes(b"the old one")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Blob, "own_bytes", property(interrupt))
        run.save(path)
    monkeypatch.setattr(archive, "MOST_BYTES", 1_000)
    with pytest.raises(ipyhlo.CompileError, match="Cannot store this"):
        run.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"the old one"
    with pytest.raises(FileNotFoundError, match="folder that exists"):
        run.save(tmp_path / "absent" / "step.ipyhlo")
