"""make fuzz: generated programs under the default options, against plain jax.jit. See docs/patterns.md."""

import argparse
import collections
import functools
import multiprocessing
import os
import random
import sys
import tempfile

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

import jax

from fuzz import documented, oracle
from ipyhlo.worker import enzyme

MOST_FAILING = 0.005


def attempt(is_sharded, seed):
    if seed % 100 == 0:
        jax.clear_caches()
    return oracle.of_seed(seed, is_sharded)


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
    if not enzyme.is_installed():
        return enzyme.NOT_INSTALLED

    seeds = range(given.first_seed, given.first_seed + given.programs)
    print(f"{len(seeds):,} programs from seed {seeds.start}, on jax {jax.__version__}", flush=True)
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IPYHLO_REPRODUCERS"] = folder
        with multiprocessing.get_context("spawn").Pool(given.jobs, maxtasksperchild=50) as pool:
            mended = [
                n for n, shows in zip(documented.PROGRAMS, pool.map(shows_its_fault, documented.PROGRAMS)) if not shows
            ]
            for name in mended:
                print(f"The program for {name} in docs/patterns.md no longer shows a fault.", flush=True)
            for done, (verdict, report) in enumerate(
                pool.imap_unordered(functools.partial(attempt, given.sharded), seeds, 20), 1
            ):
                counts[verdict] += 1
                if verdict != "right":
                    print(report, flush=True)
                if done % 250 == 0 or done == len(seeds):
                    print(f"{done:,} done: {counts['wrong']} wrong, {counts['failed']} failed", flush=True)
    return bool(mended or counts["wrong"] or counts["failed"] > MOST_FAILING * len(seeds))


if __name__ == "__main__":
    sys.exit(main())
