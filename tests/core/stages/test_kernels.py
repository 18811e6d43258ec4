import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import ipyhlo
from ipyhlo.targets import cuda_plugin
from programs import names, needs_cuda, ramp


def test_each_kernel_is_linked_to_its_fusion_and_a_library_call_says_so():
    run = ipyhlo.code_llvm(lambda x: jnp.tanh(x @ x) + 1)(ramp(256, 256))
    call, kernel = run.steps()
    assert "library call" in call.after and not call.changed
    assert f"{kernel._node.instruction} = " in run.text("hlo")
    assert kernel.changed and "define" in kernel.before and "fadd" in kernel.op_counts
    assert names(run.steps("native")) == names(run.steps())
    assert "ret" in run.steps("native")[1].op_counts and kernel.name in run.text("native")


def test_a_program_with_no_kernel():
    run = ipyhlo.code_native(lambda x: x)(ramp(2))
    assert run.steps() == [] and "no kernel" in str(run)


def test_fast_math_shows_in_hlo_llvm_and_assembly():
    run = ipyhlo.code_xla(lambda x: x * 0 + x - x)(ramp(64))
    comparison = ipyhlo.compare(run, run.with_options(fastmath=True))
    assert all(comparison.diff(stage) for stage in ("hlo", "llvm", "native"))
    assert not comparison.diff("stablehlo")


@pytest.mark.skipif(cuda_plugin.has_compiler(), reason="the cuda extra is installed")
def test_without_the_extra_a_gpu_target_gives_the_install_command():
    with pytest.raises(ipyhlo.OptionError, match=r"pip install .*\[cuda\]"):
        ipyhlo.code_xla(jnp.sin, target="A100")(ramp(2))


@needs_cuda
@pytest.mark.parametrize(("target", "architecture"), [("a100", "sm_80"), ("h100", "sm_90")])
def test_a_gpu_that_is_not_there(target, architecture):
    run = ipyhlo.code_xla(lambda x: jax.nn.softmax(x @ x), target=target)(ramp(256, 256, dtype=jnp.bfloat16))
    assert "priority-fusion" in names(run.steps()) and "__triton" in run.text()
    assert "ptx_kernel" in run.text("llvm") and f".target {architecture}" in run.text("native")
    assert any("Triton fusion" in step._node.note for step in run.steps("native"))
    assert {finding.kind for finding in run.findings} <= {"slow_pass"}
    for attempt in (run.execute, run.blame):
        with pytest.raises(ipyhlo.CompileError, match="no device to execute on"):
            attempt()


@needs_cuda
def test_fast_math_on_a_gpu_adds_flush_to_zero():
    run = ipyhlo.code_native(lambda x: jnp.maximum(jnp.sqrt(x) / x, x), target="a100")(ramp(64))
    fast = run.with_options(fastmath=True)
    assert "sqrt.approx.f32" in str(run) and "sqrt.approx.ftz.f32" in str(fast)
    assert ipyhlo.compare(run, fast).diff("llvm")


@needs_cuda
def test_the_program_is_lowered_for_the_gpu():
    run = ipyhlo.code_hlo(lambda x: jnp.linalg.qr(x), optimize=False)(ramp(4, 4))
    assert "lapack" in str(run) and "cusolver" in str(run.with_options(target="h100"))


@needs_cuda
def test_a_sharded_program_for_eight_gpus():
    sharding = NamedSharding(AbstractMesh((8,), ("d",)), PartitionSpec("d"))
    run = ipyhlo.code_xla(lambda x: x.sum(0), target="h100")(
        jax.ShapeDtypeStruct((64, 32), "float32", sharding=sharding)
    )
    [reduce] = run.collectives
    assert (reduce.kind, reduce.bytes, reduce.pass_name) == ("all-reduce", 128, "spmd-partitioning")
    assert ".entry" in run.text("native")
