"""A large program's passes are listed while XLA is still generating its code."""

import jax
import jax.numpy as jnp
import pytest

import gpt2
import ipyhlo
from ipyhlo import activity
from ipyhlo.errors import Cancelled
from ipyhlo.worker import client
from programs import names


def test_the_early_steps_are_the_final_ones_and_take_no_second_compile():
    step, arguments = gpt2.train_step(1, length=17)
    run = ipyhlo.code_xla(step)(*arguments)
    calls = client.XLA.calls
    early = run.steps()
    assert run._compilation._compiling.draft
    assert run.failure is None
    assert run.steps() == early and early[-1].after == run.text()
    assert client.XLA.calls == calls + 1
    assert run.text() == jax.jit(step).lower(*arguments).compile().as_text()


def test_a_failure_in_code_generation_is_still_reported():
    step, arguments = gpt2.train_step(1, length=18)

    def calling_out(*arguments):
        return jax.ffi.ffi_call("absent", jax.ShapeDtypeStruct((), jnp.float32))(step(*arguments)[0]), step(*arguments)

    run = ipyhlo.code_jaxpr(calling_out)(*arguments)
    assert "fusion" in names(run.steps("hlo"))
    assert run.failure.pass_name == "code generation" and "absent" in run.failure.message
    with pytest.raises(ipyhlo.CompileError, match="absent"):
        run.text("hlo")


@pytest.mark.parametrize(("at", "length"), [("XLA: algsimp", 19), ("XLA: generating code", 20)])
def test_a_run_that_was_stopped_can_be_asked_again(at, length):
    step, arguments = gpt2.train_step(1, length=length)
    run = ipyhlo.code_xla(step)(*arguments)
    watcher = activity.Watcher(lambda text: text.startswith(at) and watcher.stop.set())
    with activity.watching(watcher), pytest.raises(Cancelled):
        run.steps()
    assert "fusion" in names(run.steps())
    assert run.failure is None and run.cost.flops > 0
