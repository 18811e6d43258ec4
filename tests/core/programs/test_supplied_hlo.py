"""HLO text is compiled for the devices that it needs, or is shown as it is."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from programs import IR, assert_same, final_counts, needs_cuda, ramp, sharded

ADD = "add {\n  a = f32[] parameter(0)\n  b = f32[] parameter(1)\n  ROOT c = f32[] add(a, b)\n}\n"
TPU = """HloModule jit_step, is_scheduled=true, num_partitions=2, a_later_setting=true

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[]{:T(128)} parameter(0)
  %b = f32[]{:T(128)} parameter(1)
  ROOT %c = f32[]{:T(128)} add(%a, %b)
}

%begins (p: f32[8,128]) -> f32[16,128] {
  %p = f32[8,128]{1,0:T(8,128)} parameter(0)
  ROOT %g.1 = f32[16,128]{1,0:T(8,128)} all-gather(%p), channel_id=7, replica_groups={{0,1}}, dimensions={0}
}

%ends (q: f32[8,128]) -> f32[16,128] {
  %q = f32[8,128]{1,0:T(8,128)} parameter(0)
  ROOT %g.2 = f32[16,128]{1,0:T(8,128)} all-gather(%q), channel_id=7, replica_groups={{0,1}}, dimensions={0}
}

ENTRY %main (x: f32[8,128]) -> f32[16,128] {
  %x = f32[8,128]{1,0:T(8,128)} parameter(0)
  %start = f32[16,128]{1,0:T(8,128)S(1)} fusion(%x), kind=kCustom, calls=%begins
  %done = f32[16,128]{1,0:T(8,128)S(1)} fusion(%x), kind=kCustom, calls=%ends
  %ars = f32[16,128]{1,0:T(8,128)} all-reduce-start(%done), channel_id=8, replica_groups={{0,1}}, \
use_global_device_ids=true, to_apply=%sum, metadata={op_name="jit(step)/psum" source_file="step.py" source_line=9}
  ROOT %ard = f32[16,128]{1,0:T(8,128)} all-reduce-done(%ars)
}

"""


def communication(run):
    return sorted((each.kind, each.bytes, each.groups, each.count) for each in run.collectives)


def step(x, w):
    return jax.grad(lambda w: jnp.tanh(x @ w).sum())(w), jnp.sort(x, 0)


def test_the_devices_come_from_the_shardings():
    run = ipyhlo.code_ir(IR / "torch_batch_sharded.hlo")
    [sum_] = run.collectives
    assert (sum_.kind, sum_.groups, sum_.source.line) == ("all-reduce", ((0, 1, 2, 3),), 22)
    assert "num_partitions=4" in run.notes[0]
    x, w = ramp(16, 32) / 99, ramp(8, 32) / 99
    assert_same(run.execute(x, w), (jnp.tanh(x @ w.T), jnp.tanh(x @ w.T).sum(0)), rtol=1e-5)


def test_sharded_hlo_has_the_collectives_of_the_call_in_every_form():
    arguments, gradient = (sharded(ramp(16, 8), "x"), ramp(8, 8)), jax.jit(lambda x, w: step(x, w)[0])
    live, lowered = ipyhlo.code_xla(gradient)(*arguments), gradient.lower(*arguments)
    assert live.collectives
    for text in (lowered.as_text("hlo"), live.steps()[0].before, lowered.compile().as_text()):
        assert communication(ipyhlo.code_ir(text)) == communication(live)


@pytest.mark.parametrize(("header", "groups"), [(", replica_count=2", ""), ("", "{0,1}")])
def test_replicas_are_honoured(header, groups):
    entry = f"x = f32[2] parameter(0)\n ROOT y = f32[2] all-reduce(x), replica_groups={{{groups}}}, to_apply=add"
    run = ipyhlo.code_ir(f"HloModule m{header}\n{ADD}ENTRY e {{\n {entry}\n}}")
    assert communication(run) == [("all-reduce", 8, ((0, 1),), 1)]
    with pytest.raises(ipyhlo.CompileError, match="several replicas"):
        run.execute(np.ones(2))


def test_layouts_and_donations_are_honoured():
    layouts = "entry_computation_layout={(f32[2,3]{0,1}, f32[2,3]{1,0})->(f32[2,3]{1,0}, f32[2,3]{0,1})}"
    run = ipyhlo.code_ir(f"""HloModule m, input_output_alias={{ {{1}}: (0, {{}}, may-alias) }}, {layouts}
    ENTRY e {{
      p = f32[2,3]{{0,1}} parameter(0)
      q = f32[2,3]{{1,0}} parameter(1)
      r = f32[2,3]{{0,1}} subtract(p, q)
      ROOT t = (f32[2,3]{{1,0}}, f32[2,3]{{0,1}}) tuple(q, r)
    }}""")
    assert layouts in run.text() and "{1}: (0, {}" in run.text()
    assert "alias" not in run.with_options(donated_args="none").text()
    assert_same(run.execute(3 * ramp(2, 3), ramp(2, 3)), (ramp(2, 3), 2 * ramp(2, 3)), rtol=1e-6)


def test_an_elided_constant_does_not_vanish():
    text = "ENTRY e {\n x = f32[32] parameter(0)\n c = f32[32] constant({...})\n ROOT y = f32[32] add(x, c)\n}"
    assert ipyhlo.code_ir(text).cost.flops == 32
    assert "too many to make up" in ipyhlo.code_ir(text.replace("32]", "32000000000]")).notes[0]


def test_optimized_hlo_is_shown_as_it_is():
    x = ramp(8, 8) / 64
    compiled = jax.jit(step).lower(x, x).compile()
    run = ipyhlo.code_ir(compiled.as_text())
    assert str(run) == compiled.as_text() and run.steps() == [] and run.failure is None
    assert "already optimized" in run.notes[0] and "does not say which pass" in run.notes[0]
    assert (run.cost.flops, run.cost.temporary_bytes) == (compiled.cost_analysis()["flops"], None)
    assert "was not checked" in run.findings.unchecked
    with pytest.raises(ipyhlo.CompileError, match="passes and buffers"):
        run.memory()
    assert_same(run.execute(x, x), step(x, x), rtol=1e-5)
    again = run.with_options(excluded_passes="fusion")
    assert again.steps() and "compiled again" in again.notes[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_bitcast_keeps_the_order_in_memory(seed):
    rng = random.Random(seed)
    (old, new), (first, second) = (
        rng.sample([(2, 3, 4), (4, 2, 3), (6, 2, 2)], 2),
        (rng.sample(range(3), 3) for _ in "ab"),
    )

    def type_(shape, order):
        return f"f32{list(shape)}{{{','.join(map(str, reversed(order)))}}}"

    run = ipyhlo.code_ir(
        f"ENTRY e {{\n x = {type_(old, first)} parameter(0)\n ROOT y = {type_(new, second)} bitcast(x)\n}}"
    )
    assert "bitcast" in run.notes[0] and not run.steps()
    assert_same(np.transpose(run.execute(ramp(*old)), second).ravel(), np.transpose(ramp(*old), first).ravel())


def test_partitioned_hlo_has_its_collectives_and_their_lines(tmp_path):
    run = ipyhlo.code_ir(IR / "partitioned_two_gathers.hlo")
    for each in (run, ipyhlo.code_ir(run.save(tmp_path / "kept.ipyhlo"))):
        assert communication(each) == [("all-gather", 768, ((0, 1, 2, 3),), 1)] * 2
        assert {(gather.source.whole_line, gather.step) for gather in each.collectives} == {(("blend.py", 7), None)}
        assert not each.shardings and "not known" in each.shardings.summary
    with pytest.raises(ipyhlo.CompileError, match="one device's share"):
        run.execute(ramp(3, 16), ramp(3, 16))
    with pytest.raises(ipyhlo.CompileError, match="fastmath cannot apply"):
        run.with_options(fastmath=True)


def test_a_gather_in_optimized_hlo_is_a_finding_at_its_line():
    def accumulates(x):
        return jnp.cumsum(x * 2, 0)

    run = ipyhlo.code_ir(jax.jit(accumulates).lower(sharded(ramp(64, 32), "x")).compile().as_text())
    [finding] = run.findings
    assert (finding.kind, finding.source.text) == ("all_gather", "return jnp.cumsum(x * 2, 0)")


def test_each_array_of_a_combined_sum_keeps_its_line():
    def sums(x):
        first = jnp.sin(x).sum(0)
        second = jnp.cos(x).sum(0)
        return first, second

    [combined] = ipyhlo.code_ir(jax.jit(sums).lower(sharded(ramp(64, 32), "x")).compile().as_text()).collectives
    assert sorted(each.source.text.split()[0] for each in combined.transfers) == ["first", "second"]


def test_another_backends_hlo_opens_even_if_this_xla_cannot_parse_it():
    run = ipyhlo.code_ir(TPU)
    assert str(run) == TPU and "unchecked" in run.notes[1] and "a_later_setting" in run.notes[1]
    gather, sum_ = run.collectives
    assert "does not show whether" in gather.reason
    assert (sum_.kind, sum_.bytes, sum_.source.line) == ("all-reduce", 8192, 9) and "asks for it: psum" in sum_.reason
    with pytest.raises(ipyhlo.CompileError, match="no peak figures"):
        run.profile()


def test_optimized_hlo_with_lines_left_out_is_refused():
    with pytest.raises(ipyhlo.CompileError, match="line 20, "):
        ipyhlo.code_ir(
            TPU.replace(", a_later_setting=true", "").replace("%x = f32[8,128]{1,0:T(8,128)} parameter(0)", "...")
        )


@needs_cuda
def test_a_gpus_hlo_has_the_collectives_of_its_compile():
    live = ipyhlo.code_xla(step, target="h100")(sharded(ramp(16, 8), "x"), ramp(8, 8))
    assert communication(ipyhlo.code_ir(str(live))) == communication(live) != []


def test_hlo_that_cannot_go_through_stablehlo_opens_with_the_reason():
    run = ipyhlo.code_ir(IR / "batchnorm_mixed.hlo")
    assert "batch-norm-training(" in str(run) and "compatible element types" in run.notes[0]


def test_hlo_with_a_custom_call_that_is_lacking_opens_with_the_reason():
    run = ipyhlo.code_ir(
        'ENTRY e {\n x = f32[2] parameter(0)\n ROOT y = f32[2] custom-call(x), custom_call_target="mine"\n}'
    )
    assert 'custom_call_target="mine"' in str(run) and final_counts(run)["custom-call"] == 1
    assert "mine" in run.notes[-1] and "mine" in run.failure.message and run.collectives == []


def test_a_name_may_end_in_a_number_as_pytorchs_do():
    run = ipyhlo.code_ir("HloModule IrToHlo.3979\nENTRY e {\n x = f32[2] parameter(0)\n ROOT y = f32[2] sine(x)\n}")
    assert run.failure is None and run.find("fusion")


def test_too_many_devices_are_refused_before_any_are_listed():
    with pytest.raises(ipyhlo.CompileError, match="100,000,000,000 devices"):
        ipyhlo.code_ir(TPU.replace("{{0,1}}", "[1,100000000000]<=[100000000000]"))
