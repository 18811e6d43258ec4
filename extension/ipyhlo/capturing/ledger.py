"""A capture's records. It explains each cache miss by the nearest earlier compile, and evicts modules to fit."""

from __future__ import annotations

import collections
import threading

from ipyhlo.analysis.compare import call_changes
from ipyhlo.steps.cache import Cache
from ipyhlo.stored import archive, schema
from ipyhlo.stored.call_facts import Facts

MOST_BYTES = 256 << 20  # of compressed modules, with what goes with them
MOST_COMPILES = 10_000
_MOST_COMPARED = 32  # of a function's latest compiles
_LONGEST_REASON = 1_500
_LET_GO = (
    f"A capture keeps at most {MOST_BYTES >> 20} MiB of modules, and this one was let go. Capture less of the program, "
    "or trace the call with code_xla."
)
_UNKNOWN = "We cannot tell why it compiled again: "
_UNSEEN = "nothing that we can see has changed, but static values and the function object were out of sight."
_SAME = (
    "its arguments and settings look the same. JAX's caches may have been cleared or full, or a static value may not "
    "equal its like, as NaN does not."
)
_ASK_JAX = 'jax.config.update("jax_explain_cache_misses", True) has JAX say more.'


def _weight(record: schema.Compile) -> int:
    program = record.run.program if record.run else None
    return sum(blob.weight for blob in (program.module, program.details) if blob) if program else 0


class Ledger:
    def __init__(self, capture: schema.Capture | None = None) -> None:
        self.capture = capture or schema.Capture([])
        self._lock = threading.RLock()
        self._latest: dict[str, int] = {}  # by function
        self._held: dict[str, list[int]] = collections.defaultdict(list)  # the records that still have their modules
        self._weights: collections.Counter[str] = collections.Counter()
        self._facts: Cache[int, Facts] = Cache(30_000, weigh=lambda facts: len(facts.arrays) + len(facts.statics) + 20)

    def has_met(self, function: str) -> bool:
        return function in self._latest

    def begun(self, number: int, record: schema.Compile) -> None:
        pass

    def ended(self, number: int, record: schema.Compile, facts: Facts | None = None) -> None:
        """`facts` only saves decoding them."""
        with self._lock:
            records = self.capture.compiles
            if len(records) >= MOST_COMPILES:
                self.capture.unlisted += 1
                self.capture.unlisted_seconds += record.seconds + record.trace_seconds
                return
            facts = facts or _facts_of(record)
            if record.function in self._latest:
                self._explain(record, facts)
            self._latest[record.function] = len(records)
            if facts:
                self._facts.put(len(records), facts)
                self._held[record.function].append(len(records))
            records.append(record)
            self._weights[record.function] += _weight(record)
            while self._weights.total() > MOST_BYTES:
                self._let_go()

    def _explain(self, record: schema.Compile, facts: Facts | None) -> None:
        records, latest = self.capture.compiles, self._latest[record.function]
        held = self._held[record.function][-_MOST_COMPARED:]
        earlier = {at: old for at in held if (old := self._facts.get(at) or _facts_of(records[at]))}
        record.cures = []
        if not facts or not earlier:
            record.since, record.changes = latest, f"{_UNKNOWN}its earlier compiles were let go, to save memory."
            return
        record.since = since = _nearest(earlier, facts)
        if changes := call_changes.between(earlier[since], facts):
            record.changes = " ".join(call_changes.sentences(changes))[:_LONGEST_REASON]
            record.cures = call_changes.cures(changes)
        elif records[since].failure:
            record.changes = "Nothing changed, but the earlier compile failed, and JAX remembers no failure."
        else:
            is_unseen = facts.lacks_statics or earlier[since].lacks_statics
            record.changes, record.cures = _UNKNOWN + (_UNSEEN if is_unseen else _SAME), [_ASK_JAX]

    def _let_go(self) -> None:
        """Of the function that takes most room, keep the first and the latest module for as long as can be."""
        function = max(self._weights, key=lambda each: (len(self._held[each]) > 2, self._weights[each]))
        held = self._held[function]
        record = self.capture.compiles[held.pop(1 if len(held) > 2 else 0)]
        self._weights[function] -= _weight(record)
        record.run, record.why_no_run = None, _LET_GO


def _nearest(earlier: dict[int, Facts], facts: Facts) -> int:
    """The one with the fewest differences, and of those the latest."""
    least = 0 if facts in earlier.values() else 1
    distances = {}
    for at in reversed(earlier):
        distances[at] = call_changes.distance(earlier[at], facts)
        if distances[at] <= least:
            break
    return min(distances, key=distances.__getitem__)


def _facts_of(record: schema.Compile) -> Facts | None:
    return archive.decoded(record.run.program.details, schema.Details, record.name).call if record.run else None
