"""make fuzz: generated programs under the default options, against plain jax.jit. See docs/reference/patterns.md."""

import argparse
import collections
import functools
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

import jax

from fuzz import documented, oracle
from ipyhlo.mlir.enzyme import enzyme_opt

MOST_FAILING = 0.005
BATCH = 250
SPAWN = multiprocessing.get_context("spawn")


def attempts(is_sharded, seeds):
    """In a process of their own, since XLA aborts on a few programs under plain jax.jit. Those count as failed."""
    outcomes = []
    while len(outcomes) < len(seeds):
        with ProcessPoolExecutor(1, SPAWN) as process:
            try:
                for seed in seeds[len(outcomes) :]:
                    outcomes.append(process.submit(oracle.of_seed, seed, is_sharded).result())
            except BrokenExecutor:
                outcomes.append(("failed", f"Seed {seed} killed the process that ran it.\n"))
    return outcomes


def shows_its_fault(name):
    """Under Reactant's set, and also when it is the only unsafe pattern, so that the fault is its own."""
    function, arguments = documented.PROGRAMS[name], documented.arguments()
    outcomes = (
        oracle.outcome(function, arguments, safe_patterns=False, excluded_passes=others, **documented.options(name))[0]
        for others in ([], sorted(documented.PROGRAMS.keys() - {name}))
    )
    return "right" not in outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=5_000)
    parser.add_argument("--first-seed", type=int, default=random.randrange(10**6, 10**9), help="default: a new one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--sharded", action="store_true", help="over two devices")
    given = parser.parse_args()
    if not enzyme_opt.is_installed():
        return enzyme_opt.NOT_INSTALLED

    seeds = range(given.first_seed, given.first_seed + given.programs)
    print(f"{len(seeds):,} programs from seed {seeds.start}, on jax {jax.__version__}", flush=True)
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IPYHLO_REPRODUCERS"] = folder
        with ProcessPoolExecutor(given.jobs, SPAWN) as pool:
            shown = dict(zip(documented.PROGRAMS, pool.map(shows_its_fault, documented.PROGRAMS)))
        mended = [name for name, shows in shown.items() if not shows]
        for name in mended:
            print(f"The program for {name} in docs/reference/patterns.md no longer shows a fault.", flush=True)
        with ThreadPoolExecutor(given.jobs) as pool:
            batches = (seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH))
            outcomes = itertools.chain.from_iterable(pool.map(functools.partial(attempts, given.sharded), batches))
            for done, (verdict, report) in enumerate(outcomes, 1):
                counts[verdict] += 1
                if verdict != "right":
                    print(report, flush=True)
                if done % BATCH == 0 or done == len(seeds):
                    print(f"{done:,} done: {counts['wrong']} wrong, {counts['failed']} failed", flush=True)
    return bool(mended or counts["wrong"] or counts["failed"] > MOST_FAILING * len(seeds))


if __name__ == "__main__":
    sys.exit(main())
