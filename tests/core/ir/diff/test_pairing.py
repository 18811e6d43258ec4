"""Make known edits to real modules, shuffle and rename what is left, and get those edits back."""

import functools
import random
import re

import jax
import jax.numpy as jnp
import pytest

import gpt2
import ipyhlo
from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.diff.side import Side
from ipyhlo.steps.snapshot import Snapshot
from programs import ramp, renamed

VALUE = re.compile(r"%[\w.#-]+")
BINARY = re.compile(r"(?<=[ .])(add|multiply|subtract)(?=\(| %)")
SCALAR = re.compile(r"(?<=f32\[\] constant\()[\d.e-]+(?=\))|(?<=dense<)[\d.e+-]+(?=> : tensor<f32>)")


@functools.cache
def gpt2_run():
    function, arguments = gpt2.train_step(2)
    return ipyhlo.code_hlo(function, optimize="inline")(*arguments)


@functools.cache
def real(language):
    run = gpt2_run()
    text = run.text("stablehlo") if language == "mlir" else run.steps("hlo")[0].before
    return Snapshot.of(language, text).listing


class Edited:
    """The lines of the entry function, each with the op that it was, or None if it is new."""

    def __init__(self, listing, rng):
        self.listing, self.rng = listing, rng
        self.body = listing.children[listing.entry]
        self.text = {
            at: "\n".join(listing.lines[op.line : max((op.line, *op.more_lines)) + 1]) for at, op in self.ops()
        }
        self.new, self.modified, self.near = {}, set(), set()

    def ops(self):
        return ((at, self.listing.ops[at]) for at in self.body)

    def by(self, at):
        return [at, *self.listing.users(at)]

    def around(self, at):
        return [*self.by(at), *(source for source, slot in self.listing.ops[at].operands if slot >= 0)]

    def can_edit(self, at, pattern):
        if at not in self.text or self.listing.ops[at].more_lines:
            return False
        is_used = all(user in self.text for user in self.listing.users(at) or [-1])
        return is_used and bool(pattern.search(self.text[at].partition(" = ")[2]))

    def pick(self, pattern):
        """An op with no edit next to it."""
        while True:
            at = self.rng.choice(self.body)
            if self.can_edit(at, pattern) and self.near.isdisjoint(self.around(at)):
                self.near.update(self.around(at))
                return at

    def change_a_constant(self):
        at = self.pick(SCALAR)
        self.text[at] = SCALAR.sub(f"{self.rng.random():e}", self.text[at])
        self.modified.add(at)

    def replace_an_op(self):
        at = self.pick(BINARY)
        head, equals, rest = self.text[at].partition(" = ")
        self.text[at] = head + equals + BINARY.sub("atan2", rest, 1)
        self.new[at] = "instead"
        self.modified.update(self.listing.users(at))

    def insert_its_twin(self):
        """The users of `y = a + b` get `y + y` instead. To them, the new op looks just like the old."""
        at = self.pick(BINARY)
        if any(len(set(self.listing.ops[op].operands)) == 1 < len(self.listing.ops[op].operands) for op in self.by(at)):
            return  # where `y * y` is there already, either of the two may be the new one
        label, fresh = self.listing.ops[at].label, f"%fresh{at}"
        result, _, computed = self.text[at].partition(" = ")
        self.text[at] += f"\n{result.replace(label, fresh)} = {VALUE.sub(label, computed)}"
        for user in self.listing.users(at):
            self.text[user] = VALUE.sub(lambda name: fresh if name[0] == label else name[0], self.text[user])
        self.new[at] = "after"
        self.modified.update(self.listing.users(at))

    def in_any_order(self):
        """That still defines each value before its use."""
        ops, depth = self.listing.ops, {}
        for at, end in zip(self.body, [*self.body[1:], self.body[-1] + 1]):
            inputs = (depth.get(source, 0) for op in ops[at:end] for source, _ in op.operands)
            depth[at] = max(inputs, default=0) + self.rng.random()
        return [*sorted(self.body[:-1], key=depth.get), self.body[-1]]

    def edit(self, times):
        for _ in range(times):
            self.rng.choice([self.change_a_constant, self.replace_an_op, self.insert_its_twin])()

    def module(self, order):
        ops, lines = self.listing.ops, self.listing.lines
        first, last = ops[self.body[0]].line, ops[self.body[-1]].line
        return "\n".join([*lines[:first], *map(self.text.get, order), *lines[last + 1 :]])


class EditedInOnePlace(Edited):
    def pick(self, pattern):
        """If there is one, an op that is one or two steps from an earlier edit."""
        close = {far for at in self.near for by in self.around(at) for far in self.around(by)}
        for among in (sorted(close), self.body):
            if choices := [at for at in among if at not in self.near and self.can_edit(at, pattern)]:
                self.near.add(at := self.rng.choice(choices))
                return at


@pytest.mark.parametrize("seed", [*range(10), 66])  # in the last, two equal broadcasts are easily swapped
@pytest.mark.parametrize("language", ["mlir", "hlo"])
def test_known_edits_are_found_and_nothing_else(language, seed):
    before, rng = real(language), random.Random(seed)
    edited = Edited(before, rng)
    edited.edit(8)
    text = edited.module(edited.in_any_order() if seed % 4 else edited.body)
    after = Snapshot.of(language, renamed(text, rng) if seed % 3 else text).listing

    found = Alignment(before, after)
    assert found.removed == sorted(at for at, how in edited.new.items() if how == "instead")
    assert len(found.added) == len(edited.new)
    assert {a for a, b in enumerate(found.became) if b in found.modified} == edited.modified


def false_pairs(before, text, rng):
    """Names tell the truth, and the diff does not get them. To swap two ops that compute one value is no fault."""
    named = Snapshot.of(before.language, text).listing
    found = Alignment(before, Snapshot.of(before.language, renamed(text, rng)).listing)
    values, places = Side(named).hashes, {named.ops[b].label: b for b in named.children[named.entry]}
    pairs = [(before.ops[a].label, found.became[a]) for a in before.children[before.entry] if found.became[a] >= 0]
    return [(label, named.ops[b].label) for label, b in pairs if values[b] != values[places[label]]]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("language", ["mlir", "hlo"])
def test_edits_that_lie_side_by_side_make_no_false_pair(language, seed):
    edited = EditedInOnePlace(real(language), random.Random(seed))
    edited.edit(6)
    assert false_pairs(real(language), edited.module(edited.in_any_order()), edited.rng) == []


def tiny(*lines):
    *body, root = lines
    inside = "".join(f"  %{line}\n" for line in body)
    return f"HloModule m\n\nENTRY %main () -> f32[] {{\n{inside}  ROOT %{root}\n}}\n"


def test_a_chain_of_one_kind_does_not_slip_by_one():
    def chain(first, *rest):
        head = ["x = f32[] parameter(0)", "c = f32[] constant(1)", f"a = f32[] {first}(%c, %x)"]
        return tiny(*head, "b = f32[] add(%c, %a)", *rest)

    before = Snapshot.of("hlo", chain("add", "z = f32[] multiply(%b, %a)")).listing
    after = chain("subtract", "twice = f32[] add(%b, %b)", "z = f32[] multiply(%twice, %a)")
    assert false_pairs(before, after, random.Random(0)) == []


def test_of_two_reductions_in_a_row_the_one_that_is_unchanged_is_kept():
    """As in the gradient of a bias. XLA's names tell the truth, and the diff does not get them."""
    step = next(step for step in gpt2_run().steps("hlo") if step.changed and step.name == "algsimp")
    before, kept = step._node.before.listing, set(step.after.splitlines())
    found = Alignment(before, Snapshot.of("hlo", step.after.replace("%", "%new_")).listing)
    reductions = {at for at, op in enumerate(before.ops) if op.name == "reduce"}
    gone = reductions.intersection(found.removed)
    assert gone and [at for at in gone if before.lines[before.ops[at].line] in kept] == []


def test_an_op_that_reads_one_value_twice_is_not_taken_for_one_that_read_two():
    def listing(constant, *rest):
        head = ["x = f32[] parameter(0)", f"c = f32[] constant({constant})", "a = f32[] add(%c, %x)"]
        text = tiny(*head, "y = f32[] add(%c, %a)", *rest)
        return Snapshot.of("hlo", VALUE.sub(lambda name: f"{name[0]}{constant}", text)).listing

    after = listing(2, "twice = f32[] add(%y, %y)", "z = f32[] multiply(%twice, %c)")
    found = Alignment(listing(1, "z = f32[] multiply(%y, %c)"), after)
    assert [after.ops[b].label for b in found.added] == ["%twice2"] and not found.removed
    assert {after.ops[b].label for b in found.modified} == {"%c2", "%z2"}


def test_a_constant_that_went_is_not_paired_with_another_that_came():
    def masked(x):
        return jnp.where(jnp.tril(jnp.ones((4, 4), bool)), jax.nn.gelu(x) * 0.5, 0.0) ** 2 / 2.0

    run = ipyhlo.code_hlo(jax.grad(lambda x: masked(x).sum()), optimize=True)(ramp(4, 4))
    steps = [inner for step in run.steps() for inner in step.rewrites() if inner.name == "broadcast_in_dim_op_canon"]
    assert steps
    for step in steps:
        before, after = step._node.before.listing, step._node.after.listing
        found = Alignment(before, after)
        assert sum("constant" in after.ops[b].name for b in found.added) > 2
        for a, b in enumerate(found.became):
            if b >= 0 and "constant" in before.ops[a].name:
                assert before.ops[a].key.partition(" : ")[0] == after.ops[b].key.partition(" : ")[0]
