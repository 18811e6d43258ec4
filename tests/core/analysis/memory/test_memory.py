"""run.memory(), against XLA's own figures and its own live ranges."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fsdp
import ipyhlo
import models
from fuzz import generator
from ipyhlo.ir.hlo import buffer_assignment, parser
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.hlo.liveness import Lifetimes
from ipyhlo.run import compilation_of
from ipyhlo.stages.hlo import HLO
from programs import case, needs_cuda, ramp

SAVED = "saved for the backward pass"


def jitted(function):
    return function if hasattr(function, "lower") else jax.jit(function)


def reserved(figures):
    """XLA's figures leave out constants, which in these programs are a few scalars."""
    held = figures.argument_size_in_bytes + figures.output_size_in_bytes + figures.temp_size_in_bytes
    return pytest.approx(held - figures.alias_size_in_bytes, abs=2_000)


def layers(weights, x, wrap=lambda layer: layer):
    def layer(state, weight):
        inner = jnp.sin(state @ weight)
        return jnp.tanh(inner), None

    return jax.lax.scan(wrap(layer), x, weights)[0].sum()


LAYERS = jax.ShapeDtypeStruct((8, 64, 64), "float32"), jax.ShapeDtypeStruct((512, 64), "float32")


@pytest.mark.parametrize("name", ["attention", "branches", "convolution", "equinox", "lstm"])
def test_the_peak_is_what_xla_reserves_and_its_buffers_fill_it(name):
    function, arguments = models.PROGRAMS[name]()
    found = ipyhlo.code_xla(function)(*arguments).memory()
    assert found.peak_bytes == reserved(jitted(function).lower(*arguments).compile().memory_analysis())
    sizes = [buffer.bytes for buffer in found.buffers]
    assert sizes == sorted(sizes, reverse=True) and sum(sizes) + found.gap_bytes == found.peak_bytes
    assert 0 <= found.gap_bytes < found.peak_bytes / 5 and found.capacity_bytes is None
    assert found.peak.bytes == pytest.approx(sum(sizes), abs=4_000)
    assert sum(buffer.bytes for buffer in found.buffers if not buffer.source) < found.peak_bytes / 20


def programs():
    yield from (models.PROGRAMS[name]() for name in ("attention", "branches"))
    yield jax.grad(layers), LAYERS
    for seed in range(25):
        program = generator.program(seed)
        yield program.function, list(program.arguments.values())


def test_lifetimes_are_xlas_own(tmp_path):
    """XLA cuts a value's range short where an op overwrites it, and lets an output's run to the end."""
    compared = 0
    for number, (function, arguments) in enumerate(programs()):
        folder = tmp_path / str(number)
        jax.jit(function).lower(*arguments).compile({"xla_dump_to": str(folder)})
        final, assigned, ranges = (
            next(folder.glob(f"*after_optimizations{end}.txt")).read_text()
            for end in ("", "-buffer-assignment", "-live-range")
        )
        order = [f"%{name}" for name in re.findall(r"^    \d+:(\S+)$", ranges, re.MULTILINE)]
        ends = {f"%{name}": int(end) for name, end in re.findall(r"^    (\S+)\{\}:\d+-(\d+)$", ranges, re.MULTILINE)}
        flow, allocations = Flow(parser.parse(final)), buffer_assignment.parse(assigned)
        lifetimes = Lifetimes(flow, [slot for each in allocations for slot in each.slots])
        ours = [flow.ops[at].label for at in lifetimes.schedule]
        assert ours == [name for name in order if name in ours]  # a dump folds get-tuple-elements into their users
        for slot in (slot for each in allocations if each.kind == "arena" for slot in each.slots):
            life = lifetimes.lives[slot]
            if not slot.path and slot.type[0] != "(" and len(life.kin) == 1 and flow.ops[life.op].name != "parameter":
                assert order.index(ours[life.end]) == pytest.approx(ends[slot.instruction], abs=1), slot
                compared += 1
    assert compared > 25


def test_what_a_scan_stacks_is_named():
    found = case("scan_stack_then_mean").memory()
    largest = found.buffers[0]
    assert (largest.type, largest.bytes, largest.role) == ("f32[1000,16384]", 1000 * 16384 * 4, "loop state")
    assert "history = " in largest.source.text and "history" in found.summary
    assert [buffer.type for buffer in found.buffers].count(largest.type) == 1


def test_equal_buffers_are_told_as_one():
    found = case("roughness_slices").memory()
    slices = [buffer for buffer in found.buffers if buffer.role == "temporary" and buffer.bytes == 159 * 160 * 160 * 4]
    assert {buffer.source.text for buffer in slices} == {"steps = jnp.diff(volume, axis=axis)"}
    assert re.search(rf"{len(slices)} of f32\[.*jnp\.diff", found.summary)
    assert ("Gaps and padding" in found.summary) == bool(found.gap_bytes + found.padding_bytes)


def test_each_buffer_has_its_role():
    table = np.arange(4096, dtype="f").reshape(64, 64)

    def step(params, x):
        doubled = x * 2
        return {"new": params["w"] - 1, "out": jnp.sin(doubled @ table) @ x.T}

    found = ipyhlo.code_xla(jax.jit(step, donate_argnums=0))({"w": ramp(100)}, ramp(32, 64)).memory()
    roles = {buffer.role: buffer for buffer in found.buffers if buffer.bytes > 100}
    assert {role.split()[0] for role in roles} == {"argument", "output", "constant", "temporary"}
    assert roles["argument params['w']"].is_donated and "output result['new']" not in roles
    assert roles["argument x"].source.text == "doubled = x * 2" and roles["output result['out']"].type == "f32[32,32]"
    assert next(buffer.bytes for buffer in found.buffers if buffer.kind == "constant") == table.nbytes


def test_checkpointing_is_seen_to_work():
    plain = ipyhlo.code_xla(jax.grad(layers))(*LAYERS)
    saving = ipyhlo.code_xla(jax.grad(lambda *both: layers(*both, jax.checkpoint)))(*LAYERS)
    before, after = ([each for each in run.memory().buffers if each.role == SAVED] for run in (plain, saving))
    assert {buffer.type for buffer in before} == {"f32[8,512,64]"} and len(before) > len(after) == 1
    assert "inner = jnp.sin(state @ weight)" in [buffer.source.text for buffer in before]
    compared = ipyhlo.compare(plain, saving)
    gone = [change for change in compared.buffers if change.kind == SAVED]
    assert sum(change.gained_bytes for change in gone) == -(len(before) - 1) * 8 * 512 * 64 * 4
    assert re.search(rf"Gone from b: .*f32\[8,512,64\].*{SAVED}", compared.summary)


def test_a_donation_is_seen_to_work():
    def halve(x):
        return x / 2

    kept, given = (ipyhlo.code_xla(jax.jit(halve, donate_argnums=at))(ramp(1 << 18)) for at in ((), 0))
    compared = ipyhlo.compare(kept, given)
    assert [(each.kind, each.counts) for each in compared.buffers] == [("output", (1, 0))]
    assert "The peak is 2 MiB in a and 1 MiB in b" in compared.summary


def test_the_chart_rises_in_the_forward_pass_and_falls_in_the_backward():
    def chain(x):
        for _ in range(6):
            x = jnp.sin(x @ x)
        return x.sum()

    timeline = [moment.bytes for moment in ipyhlo.code_xla(jax.grad(chain))(ramp(128, 128)).memory().timeline]
    assert max(timeline) - max(timeline[0], timeline[-1]) >= 4 * 128 * 128 * 4


def test_the_chart_keeps_a_loops_state_while_its_condition_runs():
    def stacking(x):
        return jax.lax.scan(lambda h, _: (jnp.sin(h @ h), h), x, length=16)[1].var()

    timeline = [moment.bytes for moment in ipyhlo.code_xla(stacking)(ramp(256, 256)).memory().timeline]
    holding = [at for at, held in enumerate(timeline) if held >= 16 * 256 * 256 * 4]
    assert len(holding) > 3 and holding == list(range(holding[0], holding[-1] + 1))


def test_a_sharded_program_is_counted_for_one_device():
    step, arguments = fsdp.train_step(layers=4, width=64, tokens=256)
    roles = {buffer.role: buffer for buffer in ipyhlo.code_xla(step)(*arguments).memory().buffers}
    assert roles["argument params['up']"].bytes == 4 * 64 * 256 * 4 // 8


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_dump_folder_gives_the_same(tmp_path, newline):
    jax.jit(jax.grad(layers)).lower(*LAYERS).compile({"xla_dump_to": str(tmp_path)})
    for file in tmp_path.glob("*.txt"):
        file.write_bytes(file.read_bytes().replace(b"\n", newline))
    dumped, live = ipyhlo.code_ir(tmp_path), ipyhlo.code_xla(jax.grad(layers))(*LAYERS)
    told = [[(b.type, b.role, b.source.line) for b in run.memory().buffers if b.bytes > 99] for run in (dumped, live)]
    assert told[0] == told[1] and dumped.memory().peak_bytes == live.memory().peak_bytes
    assert dumped.cost.total_flops == pytest.approx(live.cost.total_flops, rel=0.01)
    assert not dumped.profile().is_measured


def test_a_dump_folder_without_the_assignment_says_what_it_lacks(tmp_path):
    jax.jit(jnp.sin).lower(ramp(3)).compile({"xla_dump_to": str(tmp_path)})
    next(tmp_path.glob("*buffer-assignment.txt")).unlink()
    run = ipyhlo.code_ir(tmp_path)
    with pytest.raises(ipyhlo.CompileError, match=r"buffer-assignment\.txt.*xla_dump_to"):
        run.memory()
    assert run.findings == []


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_an_assignment_that_is_cut_short_is_refused(tmp_path, kept):
    jax.jit(jax.grad(layers)).lower(*LAYERS).compile({"xla_dump_to": str(tmp_path)})
    file = next(tmp_path.glob("*buffer-assignment.txt"))
    whole = file.read_text()
    file.write_text(whole[: int(whole.rindex("fusion") * kept)])
    with pytest.raises(ipyhlo.CompileError, match="cut short"):
        ipyhlo.code_ir(tmp_path).memory()


@needs_cuda
@pytest.mark.parametrize(("rows", "fits"), [(100_000, True), (200_000, False)])
def test_a_program_that_is_too_big_for_a_gpu_is_found_first(rows, fits):
    def attend(q, k):
        scores = q @ k.T
        return jax.nn.softmax(scores) @ k

    run = ipyhlo.code_xla(attend, target="a100")(*[jax.ShapeDtypeStruct((rows, 64), "float32")] * 2)
    found = run.memory()
    assert found.capacity_bytes == 85_100_068_864 and (found.peak_bytes <= found.capacity_bytes) == fits
    assert ("out_of_memory" not in [finding.kind for finding in run.findings]) == fits
    if not fits:
        first = run.findings[0]
        assert first.kind == "out_of_memory" and "f32[200000,200000]" in first.message
        assert first.source.text in ("scores = q @ k.T", "return jax.nn.softmax(scores) @ k")


@needs_cuda
def test_what_a_gpu_stacks_asynchronously_is_saved_and_has_the_line_of_its_value():
    def block(h, w):
        wide = jnp.tanh(h @ w)
        return h + wide @ w.T, None

    shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in ((4, 4096, 16384), (32768, 4096))]
    run = ipyhlo.code_xla(jax.grad(lambda ws, h: jax.lax.scan(block, h, ws)[0].var()), target="h100")(*shapes)
    stacks = [buffer for buffer in run.memory().buffers if buffer.type == "f32[4,32768,16384]"]
    assert [(buffer.kind, buffer.source.text) for buffer in stacks] == [(SAVED, "wide = jnp.tanh(h @ w)")] * 2
    assert any("done" in buffer.instruction for buffer in stacks)


@needs_cuda
def test_what_is_offloaded_is_no_part_of_the_peak():
    policy = jax.checkpoint_policies.offload_dot_with_no_batch_dims("device", "pinned_host")
    run = ipyhlo.code_xla(
        jax.grad(lambda *both: layers(*both, lambda f: jax.checkpoint(f, policy=policy))), target="h100"
    )(*LAYERS)
    found, cost = run.memory(), run.cost
    assert found.host_bytes == 8 * 512 * 64 * 4
    assert found.peak_bytes == pytest.approx(cost.argument_bytes + cost.output_bytes + cost.temporary_bytes, abs=100)


def test_where_weights_fill_the_peak_the_advice_is_not_a_smaller_batch():
    def loss(params, batch):
        return jnp.tanh(batch @ params["w"]).sum()

    def advice(rows):
        shapes = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((512, 512), (rows, 512)))
        return ipyhlo.code_xla(jax.grad(loss))({"w": next(shapes)}, next(shapes)).memory().summary

    assert "a smaller batch will hardly help" in advice(4)
    assert "hardly help" not in advice(50_000)


@needs_cuda
def test_arguments_that_do_not_fit_are_not_called_an_error_in_the_calculation():
    run = ipyhlo.code_xla(jnp.tanh, target="t4")(jax.ShapeDtypeStruct((3 << 10, 1 << 20), "float32"))
    assert any("error in the calculation" in said for said, _ in compilation_of(run).stage(HLO).warnings)
    assert "out_of_memory" in [finding.kind for finding in run.findings]
    assert "error in the calculation" not in repr(run.findings)
