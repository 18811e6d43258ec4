"""A large program's passes are listed while XLA is still generating its code."""

import os
import queue
import threading

import jax
import jax.numpy as jnp
import pytest

import gpt2
import ipyhlo
from asking import Reader
from ipyhlo import activity
from ipyhlo.errors import Cancelled
from ipyhlo.stages.hlo import HLO
from ipyhlo.worker import client
from ipyhlo.xla import pacer
from ipyhlo_widgets import protocol
from programs import names


@pytest.fixture
def gate(monkeypatch):
    """A compile that has offered its draft does not end until this is set."""
    opened, offer = threading.Event(), activity.offer

    def offer_and_wait(draft):
        offer(draft)
        while not draft.is_partial and not opened.wait(0.01):
            activity.check()

    monkeypatch.setattr(activity, "offer", offer_and_wait)
    # Should `steps` wait for the end after all, the test fails rather than hangs.
    deadline = threading.Timer(120, opened.set)
    deadline.start()
    yield opened
    deadline.cancel()
    opened.set()


def is_unfinished(run):
    return run._compilation.computed(HLO) is None


def test_the_early_steps_are_the_final_ones_and_take_no_second_compile(gate):
    step, arguments = gpt2.train_step(1, length=17)
    run = ipyhlo.code_xla(step)(*arguments)
    calls = client.XLA.calls
    early = run.steps()
    assert is_unfinished(run)
    gate.set()
    assert run.failure is None
    assert run.steps() == early and early[-1].after == run.text()
    assert client.XLA.calls == calls + 1
    assert run.text() == jax.jit(step).lower(*arguments).compile().as_text()


def test_the_first_pass_opens_before_the_others_have_run_and_keeps_its_place(monkeypatch):
    opened, offer = threading.Event(), activity.offer
    monkeypatch.setattr(activity, "offer", lambda draft: (offer(draft), opened.wait(120)))
    step, arguments = gpt2.train_step(4, length=23)
    reader = Reader(ipyhlo.code_xla(step)(*arguments))
    try:
        first = reader.ask(protocol.GetView("hlo", {}, [], since=0))
        [changed] = [row for row in first.rows if row.changed and row.before != row.after][:1]
        diff = reader.ask(protocol.GetDiff(changed.before, changed.after))
    finally:
        opened.set()
    whole = reader.view("hlo")
    assert first.steps_so_far < 20
    assert whole.steps_so_far is None
    assert [row.key for row in whole.rows[: len(first.rows)]] == [row.key for row in first.rows]
    [same] = [row for row in whole.rows if row.key == changed.key]
    assert reader.ask(protocol.GetDiff(same.before, same.after)) == diff


def test_a_failure_in_code_generation_is_still_reported(gate):
    step, arguments = gpt2.train_step(1, length=18)

    def calling_out(*arguments):
        return jax.ffi.ffi_call("absent", jax.ShapeDtypeStruct((), jnp.float32))(step(*arguments)[0]), step(*arguments)

    run = ipyhlo.code_jaxpr(calling_out)(*arguments)
    assert "fusion" in names(run.steps("hlo")) and is_unfinished(run)
    gate.set()
    assert run.failure.pass_name == "code generation" and "absent" in run.failure.message
    with pytest.raises(ipyhlo.CompileError, match="absent"):
        run.text("hlo")


def test_another_compile_does_not_wait_for_the_code_of_a_draft(gate):
    step, arguments = gpt2.train_step(1, length=19)
    run = ipyhlo.code_xla(step)(*arguments)
    run.steps()
    assert "multiply" in ipyhlo.code_xla(lambda x: x * 19.25)(jnp.ones(19)).text()
    assert is_unfinished(run)


def test_a_run_that_was_stopped_after_its_draft_can_be_asked_again(gate):
    step, arguments = gpt2.train_step(1, length=20)
    run = ipyhlo.code_xla(step)(*arguments)
    early = run.steps()
    watcher = activity.Watcher(lambda text: watcher.stop.set())
    with activity.watching(watcher), pytest.raises(Cancelled):
        run.text()
    assert is_unfinished(run)
    gate.set()
    assert run.failure is None and run.cost.flops > 0 and run.steps() == early


@pytest.fixture
def paced(monkeypatch):
    """Every program counts as very large, and the dumping compile is held at its draft until the pacer has ended."""
    outcomes, offer, end = queue.Queue(), activity.offer, pacer.Pacer._end
    seen = []
    monkeypatch.setattr(pacer, "_LEAST_BYTES", 0)
    monkeypatch.setattr(pacer.Pacer, "_end", lambda self, outcome: (end(self, outcome), outcomes.put(self.compiled)))

    def offer_and_wait(draft):
        offer(draft)
        if not draft.is_partial:
            seen.append(outcomes.get(timeout=300))

    monkeypatch.setattr(activity, "offer", offer_and_wait)
    return seen


@pytest.mark.skipif(os.cpu_count() < 2, reason="the pacer needs a second core")
def test_a_pacer_finishes_a_very_large_compile_with_the_very_same_answers(paced):
    step, arguments = gpt2.train_step(1, length=21)
    run, plain = ipyhlo.code_xla(step)(*arguments), jax.jit(step).lower(*arguments).compile()
    assert run.text() == plain.as_text() == run.steps()[-1].after and "fusion" in names(run.steps())
    assert run._compilation.stage(HLO).cost is paced[0].cost and run.cost.flops == plain.cost_analysis()["flops"]
    assert run.memory().peak_bytes > plain.memory_analysis().temp_size_in_bytes


@pytest.mark.skipif(os.cpu_count() < 2, reason="the pacer needs a second core")
def test_a_pacer_that_gives_way_changes_nothing(paced, monkeypatch):
    monkeypatch.setattr(client.Lane, "is_crowded", True)
    step, arguments = gpt2.train_step(1, length=22)
    assert ipyhlo.code_xla(step)(*arguments).text() == jax.jit(step).lower(*arguments).compile().as_text()
    assert paced == [None]
