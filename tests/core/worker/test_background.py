"""Work is shared, stops with the last who wait for it, and gives way if nobody asked for it."""

import os
import queue
import time
from concurrent.futures import Future

import jax.numpy as jnp
import psutil
import pytest

import ipyhlo
from ipyhlo import activity
from ipyhlo.errors import Cancelled
from ipyhlo.options.limits import Limits
from ipyhlo.worker import client
from programs import doubling, names, python, ramp, sharded, wait_until


class Held:
    """A run whose compile stays inside one of XLA's passes until it is released."""

    def __init__(self, folder):
        self._log, self._gate = log, gate = folder / "workers", folder / "gate"
        log.touch()

        def hold():
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            while not gate.exists():
                time.sleep(0.01)

        self.run = ipyhlo.code_xla(doubling(hold))(sharded(ramp(64), "x"))

    def workers(self, count):
        """Those that have entered the pass, once there are so many."""
        wait_until(lambda: len(self._log.read_text().split()) >= count)
        return list(map(int, self._log.read_text().split()))

    def release(self):
        self._gate.touch()


@pytest.fixture
def held(tmp_path):
    held = Held(tmp_path)
    yield held
    held.release()


def started(work, is_asked=True, on_progress=lambda _: None):
    watcher, outcome = activity.Watcher(on_progress, is_asked), Future()
    activity.start(work, watcher, outcome.set_result)
    return watcher, lambda: outcome.result(300).result()


def another_compile():
    return "multiply" in ipyhlo.code_xla(lambda x: x * time.time())(jnp.ones(3)).text()


def test_an_unasked_compile_is_killed_for_an_asked_one_and_is_done_afterwards(held, monkeypatch):
    monkeypatch.setattr(activity, "UNASKED_SECONDS", 600)
    assert another_compile()
    warm = client.XLA._seats[0].process
    _, result = started(held.run.steps, is_asked=False)
    [first] = held.workers(1)
    assert another_compile() and client.XLA._seats[0].process is warm
    wait_until(lambda: not psutil.pid_exists(first))
    held.workers(2)
    held.release()
    assert "spmd-partitioning" in names(result())


def test_whoever_waits_for_an_unasked_compile_shares_it_and_makes_it_asked(held, monkeypatch):
    monkeypatch.setattr(activity, "UNASKED_SECONDS", 600)
    unasked, dropped = started(held.run.steps, is_asked=False)
    held.workers(1)
    heard = []
    _, result = started(held.run.text, on_progress=heard.append)
    wait_until(lambda: heard)
    unasked.stop.set()
    with pytest.raises(Cancelled):
        dropped()
    assert another_compile()
    held.release()
    assert "HloModule" in result() and len(held.workers(1)) == 1


def test_a_compile_stops_with_the_last_who_waits_and_can_be_begun_again(held):
    watcher, result = started(held.run.steps)
    [worker] = held.workers(1)
    watcher.stop.set()
    with pytest.raises(Cancelled):
        result()
    assert not psutil.pid_exists(worker)
    held.release()
    assert held.run.failure is None


def test_unasked_work_has_a_limit_and_never_runs_in_the_kernel(held, monkeypatch):
    with pytest.raises(activity.NotAsked, match="isolate=false"):
        started(ipyhlo.code_xla(lambda x: x * time.time(), isolate=False)(ramp(2)).steps, is_asked=False)[1]()
    monkeypatch.setattr(activity, "UNASKED_SECONDS", 0.5)
    with pytest.raises(activity.NotAsked, match="not done in"):
        started(held.run.steps, is_asked=False)[1]()


def test_progress_that_comes_too_often_is_thinned_and_the_latest_is_kept(monkeypatch):
    heard, clock = [], [0.0]
    monkeypatch.setattr(activity, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with activity.watching(activity.Watcher(heard.append, interval=1)), activity.prefixed("Trying"):
        activity.report("a quick pass")
        activity.report("a slow pass")
        clock[0] = 1.0
        activity.check()
        activity.check()
    assert heard == ["Trying: a slow pass"]


def test_an_interrupt_between_two_compiles_stops_the_explorers_work():
    """As in a kernel between cells, the main thread ignores the signal, and no worker is busy to die of it."""
    script = """
import os, signal
os.setsid()
import jax.numpy as jnp, ipyhlo
from ipyhlo import activity
ipyhlo.code_xla(jnp.sin)(1.0).text()
signal.signal(signal.SIGINT, signal.SIG_IGN)
watcher = activity.Watcher(print)
activity.stop_on_interrupt(watcher)
os.killpg(0, signal.SIGINT)
print(watcher.stop.wait(60), ipyhlo.code_xla(jnp.cos)(1.0).failure)
"""
    with python(script) as process:
        assert process.stdout.read().split() == ["True", "None"]


def test_an_idle_worker_ends_and_the_next_call_starts_another(monkeypatch):
    monkeypatch.setattr(client, "IDLE_SECONDS", 0.2)
    lane, limits = client.Lane("ipyhlo.mlir.pass_manager"), Limits(True, 300)
    first = lane.call(limits, os.getpid)
    wait_until(lambda: not psutil.pid_exists(first))
    assert lane.call(limits, time.sleep, 0.5) is None  # a busy one is not idle
    lane.kill()


def test_a_task_may_offer_any_number_of_drafts_and_a_waiter_gets_the_latest():
    tasks, batches = activity.Tasks(), queue.Queue()

    def work():
        while drafts := batches.get(timeout=60):
            for draft in drafts:
                activity.offer(draft)
            batches.task_done()
        return "final"

    batches.put([[]])  # an empty draft is a draft too
    assert tasks.result("key", work, accepts=lambda _: True) == []
    _, patient = started(lambda: tasks.result("key", work))
    for drafts in ([["cse"]], [["cse"] * count for count in range(2, 100)]):
        batches.put(drafts)
        batches.join()
        assert tasks.result("key", work, accepts=lambda _: True) == drafts[-1]
    assert tasks.finished("key") is None
    batches.put([])
    assert patient() == "final"
    assert tasks.result("key", work, accepts=lambda _: True) == "final"
