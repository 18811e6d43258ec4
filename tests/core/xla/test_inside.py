"""The passes inside a kernel, its loops, and what it leads with."""

import dataclasses
import itertools
import os
import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo.ir import loops, machine_code, pass_logs
from ipyhlo.worker import client
from ipyhlo.xla import inside
from programs import names, needs_cuda, ramp


def smooth(x, y):
    return jnp.tanh(x * 2 + y)


def assert_is_a_chain(steps):
    assert all(a.after == b.before for a, b in itertools.pairwise(steps)) and len(set(steps)) == len(steps)
    assert not any("differs" in step.summary for step in steps)


def test_a_kernel_opens_into_the_emitters_passes_and_llvms_and_ends_at_its_real_code():
    run = ipyhlo.code_llvm(smooth)(ramp(4_000), ramp(4_000))
    [kernel], [native] = run.steps(), run.steps("native")
    steps, backend = kernel.steps(), native.steps()
    assert "func.func" in steps[0].before and (steps[-1].after, backend[-1].after) == (kernel.after, native.after)
    order = [names(steps).index(name) for name in ("convert-scf-to-cf", "(translate to LLVM IR)", "LoopVectorizePass")]
    assert order == sorted(order) and steps[order[1]].after.count("\n") == kernel.before.count("\n")
    vectorizing = steps[order[2]]
    assert [bool(re.search(r"fmul.* <\d+ x float>", text)) for text in (vectorizing.before, vectorizing.after)] == [
        0,
        1,
    ]
    assert any(not step.changed for step in steps) and all(step.diff() for step in (vectorizing, steps[order[0]]))
    selecting = next(step for step in backend if step.name.endswith("isel") and step.changed)
    assert "define " in selecting.before and "# Machine code" in selecting.after and selecting.op_counts
    assert {step.id.within for step in steps} == {kernel.id} and kernel.rewrites() == []
    assert_is_a_chain(steps)
    assert_is_a_chain(backend)


def test_every_kind_of_kernel_compiles_alone_and_a_fusion_is_then_the_same():
    table = np.arange(40, dtype="f") ** 2

    def f(x, i):
        summed = jax.lax.fori_loop(0, 3, lambda k, total: total + jnp.asarray(table)[7 * k + i], 0.0)
        return x.at[i].set(summed) + 1, jnp.sort(x[0]), x.T.argmax(1), x.at[jnp.array([1, 3])].add(1)

    run = ipyhlo.code_native(jax.jit(f, donate_argnums=0), isolate=False)(ramp(6, 8), 2)
    kernels = [step for step in run.steps() if "library call" not in step.summary]
    assert len(kernels) >= 5 and any("the sort" in step.summary for step in kernels)
    for kernel in kernels:
        assert kernel.steps()[-1].after == kernel.after
        if "of the call" not in kernel.summary:  # a small loop may number its buffers otherwise, and then says so
            assert_is_a_chain(kernel.steps())


def test_a_kernel_whose_worker_dies_once_is_compiled_again(monkeypatch):
    [kernel] = ipyhlo.code_llvm(smooth)(ramp(56), ramp(56)).steps()
    call = client.PRINTING.call

    def dying(limits, *_):
        monkeypatch.undo()
        return call(limits, os.abort)

    monkeypatch.setattr(client.PRINTING, "call", dying)
    assert kernel.steps()[-1].after == kernel.after
    assert client.PRINTING.call is not dying


def test_where_the_kernel_alone_is_another_the_last_step_says_so_and_is_the_real_one():
    [kernel], [other] = (ipyhlo.code_llvm(smooth)(ramp(size), ramp(size)).steps() for size in (24, 40))
    job, real, limits, outer = kernel._node.children.args
    misled = dataclasses.replace(real, excerpt=other._node.children.args[1].excerpt)
    last = inside._passes(job, misled, limits).to_llvm.nodes(outer)[-1]
    assert (last.name, last.after.text) == ("(in the whole program)", kernel.after) and "differs" in last.note


def test_a_kernels_passes_keep_the_runs_settings():
    run = ipyhlo.code_llvm(smooth, fastmath=True)(ramp(64), ramp(64))
    assert_is_a_chain(run.steps()[0].steps())


def test_a_kernel_is_compiled_without_the_rest_of_the_program():
    def layers(x, count):
        for _ in range(count):
            x = jnp.cos(x @ x)
        return x

    def excerpt(count):
        run = ipyhlo.code_llvm(lambda x: layers(x, count))(ramp(64, 64))
        return next(step for step in run.steps() if "cos" in step.name)._node.children.args[1].excerpt.text

    assert excerpt(12).count("\n") == excerpt(2).count("\n") < 25


def test_a_library_call_has_no_passes_and_a_stored_run_says_how_to_get_them(tmp_path):
    run = ipyhlo.code_llvm(lambda x: jnp.tanh(x @ x) + 1)(ramp(256, 256))
    call, kernel = ipyhlo.code_ir(run.save(tmp_path / "run.ipyhlo")).steps("llvm")
    assert call.steps() == run.steps()[0].steps() == [] and kernel.summary == run.steps()[1].summary
    with pytest.raises(ipyhlo.CompileError, match="with_options"):
        kernel.steps()


def test_a_kernel_leads_with_its_line_its_hot_loop_and_its_vectors():
    run = ipyhlo.code_native(smooth)(ramp(40_000), ramp(40_000))
    [llvm], [native] = run.steps("llvm"), run.steps()
    for kernel in (llvm, native):
        assert "`return jnp.tanh(x * 2 + y)`" in kernel.summary
        inner, total = re.search(r"hot loop has ([\d,]+) of its ([\d,]+)", kernel.summary.replace(",", "")).groups()
        assert 0 < int(inner) < int(total) == sum(kernel.op_counts.values())
    lanes = int(re.search(r"of (\d+) × float", llvm.summary)[1])
    assert f"<{lanes} x float>" in llvm.after and f"have {32 * lanes} bits" in native.summary
    assert "no loop" in ipyhlo.code_native(smooth)(ramp(1), ramp(1)).steps()[0].summary


@needs_cuda
def test_on_a_gpu_triton_and_the_emitter_lead_to_llvm_and_ptx_to_sass():
    run = ipyhlo.code_native(lambda x: (jax.nn.softmax(x), smooth(x[0], x[1])), target="h100")(ramp(4, 128))
    triton, emitted = sorted(run.steps("llvm"), key=lambda step: "Triton" not in step.summary)
    for kernel, passing in ((triton, "convert-triton-to-tritongpu"), (emitted, "xla-lower-tensors")):
        steps = kernel.steps()
        assert {passing, "InstCombinePass"} <= {step.name for step in steps if step.changed}
        assert steps[-1].after == kernel.after
        assert_is_a_chain(steps)
    assert "tt.reduce" in triton.steps()[0].before or "stablehlo.reduce" in triton.steps()[0].before

    native = next(step for step in run.steps() if step.name == emitted.name)
    assembling = native.steps()[-1]
    assert (assembling.name, assembling.before) == ("ptxas", native.after) and assembling.op_counts["FFMA"]
    highest = max(map(int, re.findall(r"\bR(\d+)", assembling.after)))
    assert highest < int(re.search(r"has (\d+) registers, and spills none", native.summary)[1]) <= highest + 8
    assert "1 × 128 threads, with 0 B of shared memory" in native.summary


def blocks_of(rng, depth, labels):
    """A random nest of loops and ifs, as (label, targets, depth) for each block. Each ends by going on to the next."""
    for _ in range(rng.randint(1, 3)):
        head, end, kind = next(labels), next(labels), rng.choice(["loop", "if", "plain"] if depth < 3 else ["plain"])
        yield head, [end] if kind == "if" else [], depth + (kind == "loop")
        if kind != "plain" and rng.random() < 0.6:
            yield from blocks_of(rng, depth + (kind == "loop"), labels)
        if kind == "loop":
            yield next(labels), [head], depth + 1
        yield end, [], depth


@pytest.mark.parametrize("language", ["llvm", "asm"])
def test_loops_are_found_wherever_their_blocks_stand(language):
    for seed in range(150):
        rng = random.Random(seed)
        blocks = list(blocks_of(rng, 0, itertools.count()))
        texts = []
        for (label, targets, _), following in zip(blocks, [*(block[0] for block in blocks[1:]), None]):
            if language == "llvm":
                ways = ", ".join(f"label %b{each}" for each in [*targets, following] if each is not None)
                texts.append(f"b{label}:\n  %v{label} = add i32 {label}, 0\n  " + (f"br {ways}" if ways else "ret"))
            else:
                jumps = [*(f"jne .L{each}" for each in targets), "ret" if following is None else f"jmp .L{following}"]
                texts.append("\n    ".join([f".L{label}:", f"add {label}, 0", *jumps]))
        first, *rest = texts
        rng.shuffle(rest)
        head, foot = ("define void @f() {", "}") if language == "llvm" else ("f:", "")
        listing = machine_code.parse(language, "\n".join([head, first, *rest, foot]))
        found = loops.of(listing)
        depths = found.depths or [0] * len(listing.lines)
        marks = ((re.search(r"add (?:i32 )?(\d+), 0", line), depth) for line, depth in zip(listing.lines, depths))
        assert {int(mark[1]): depth for mark, depth in marks if mark} == {label: depth for label, _, depth in blocks}
        assert bool(found.hot) == any(depths) and all(depths[line] == depths[found.start] for line in found.hot)


def test_the_logs_of_passes_are_read_whatever_the_passes_and_texts():
    for seed in range(100):
        rng = random.Random(seed)
        runs = [(f"pass-{at}", "\n".join(rng.choices(["*** x", "// ---", "}", " a"], k=4)).strip()) for at in range(9)]
        on = ["('builtin.module' operation)", "('func.func' operation: @f)"]
        on = [f"{settings} {each}" for settings in ("", "{a=(b) c=1}") for each in on]
        mlir = "".join(f"// -----// IR Dump Before P: {n}{rng.choice(on)} //----- //\n{text}\n\n" for n, text in runs)
        assert [(run.name, run.before.strip()) for run in pass_logs.of_mlir(f"any(cse)\n{mlir}")] == runs
        runs = [(name, rng.choice([text, None])) for name, text in runs]
        llvm = "".join(
            f"*** IR Pass Manager on f ignored ***\n*** IR Dump After {rng.choice([name, f'A (b) c ({name})'])} on f"
            + (f" ***\n{text}\n" if text else " omitted because no change ***\n")
            for name, text in runs
        )
        assert [(run.name, run.after and run.after.strip()) for run in pass_logs.of_llvm(llvm)] == runs


def test_what_the_inliner_does_is_not_put_on_the_passes_that_it_runs():
    order = [("inline", "builtin.module"), ("cse", "func.func"), ("cse", "func.func"), ("cse", "builtin.module")]
    log = "".join(f"// -----// IR Dump Before P: {name} ('{on}' operation) //----- //\n{on}\n" for name, on in order)
    assert [(run.name, run.before) for run in pass_logs.of_mlir(log)] == [
        (n, "builtin.module\n") for n in ("inline", "cse")
    ]
