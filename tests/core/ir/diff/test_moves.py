"""An op that goes as it was into another fusion, function or loop has moved."""

import re

import jax
import jax.numpy as jnp
import pytest

import gpt2
import ipyhlo
from ipyhlo.ir.diff.diff import Diff
from ipyhlo.steps.snapshot import Snapshot
from programs import ramp, step_named


def moved(found):
    alignment = found._alignment
    return [(alignment.before.ops[a], alignment.after.ops[b]) for a, b in alignment.moved.items()]


def test_fusion_moves_ops_and_adds_only_the_kernel_and_its_parameters():
    found = step_named(ipyhlo.code_xla(lambda x, y: jnp.sin(x) * y + jnp.cos(y))(ramp(4), ramp(4)), "fusion").diff()
    assert sorted(old.name for old, _ in moved(found)) == ["add", "cosine", "multiply", "sine"]
    assert (found.added, found.removed, found.modified, found.moved) == (3, 0, 0, 4)
    assert [line[0] for line in str(found).splitlines() if "cosine(" in line] == [">", "<"]


def test_inlining_moves_a_helpers_ops_once_and_adds_the_second_copy():
    helper = jax.jit(lambda v: jnp.tanh(jnp.exp(v)))
    [step] = ipyhlo.code_hlo(lambda x, y: helper(x) - helper(y), optimize="inline")(ramp(4), ramp(4)).steps()
    found = step.diff()
    assert sorted(old.name for old, _ in moved(found)) == ["stablehlo.exponential", "stablehlo.tanh"]
    assert found.added == 2


MLIR_LOOP = """func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {{
  {outside}
  %r = stablehlo.while(%c = %x) : tensor<f32> cond {{
    %go = stablehlo.compare LT, %c, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  }} do {{
    {inside}
    %next = stablehlo.add %c, %s : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }}
  return %r : tensor<f32>
}}"""
HLO_LOOP = """HloModule m
%body (state: (f32[], f32[])) -> (f32[], f32[]) {{
  %state = (f32[], f32[]) parameter(0)
  %c = f32[] get-tuple-element(%state), index=0
  %held = f32[] get-tuple-element(%state), index=1
  {inside}
  ROOT %again = (f32[], f32[]) tuple(%next, %held)
}}
%more (both: (f32[], f32[])) -> pred[] {{
  %both = (f32[], f32[]) parameter(0)
  ROOT %yes = pred[] constant(true)
}}
ENTRY %main (x: f32[], y: f32[]) -> (f32[], f32[]) {{
  %x = f32[] parameter(0)
  %y = f32[] parameter(1)
  {outside}
  ROOT %loop = (f32[], f32[]) while(%start), condition=%more, body=%body
}}"""


def test_an_op_that_is_hoisted_out_of_a_loop_has_moved():
    sine = "%s = stablehlo.sine %y : tensor<f32>"
    texts = (MLIR_LOOP.format(inside=sine, outside=""), MLIR_LOOP.format(inside="", outside=sine))
    found = Diff(*(Snapshot.of("mlir", ipyhlo.code_ir(text).text()).listing for text in texts))
    assert repr(found) == "Diff(added=0, removed=0, modified=0, moved=1)"


@pytest.mark.parametrize(("read", "count"), [("%held", 1), ("%c", 0)])
def test_in_hlo_only_state_that_never_changes_is_seen_through(read, count):
    before = HLO_LOOP.format(
        inside=f"%s = f32[] sine({read})\n  %next = f32[] add(%c, %s)", outside="%start = (f32[], f32[]) tuple(%y, %y)"
    )
    after = HLO_LOOP.format(
        inside="%next = f32[] add(%c, %held)", outside="%t = f32[] sine(%y)\n  %start = (f32[], f32[]) tuple(%y, %t)"
    )
    assert Diff(*(Snapshot.of("hlo", text).listing for text in (before, after))).moved == count


def test_an_op_on_other_inputs_has_not_moved():
    step = step_named(ipyhlo.code_xla(lambda x, y: jnp.sin(x) - jnp.cos(y))(ramp(4), ramp(4)), "fusion")
    swapped = re.sub(r"fusion\((%\S+), (%\S+)\)", r"fusion(\2, \1)", step.after)
    assert swapped != step.after
    assert Diff(Snapshot.of("hlo", step.before).listing, Snapshot.of("hlo", swapped).listing).moved == 0


def test_on_a_real_model_each_move_keeps_the_metadata_that_xla_gave_it():
    """The diff never reads metadata, so XLA's own record of each op is an independent witness."""
    function, arguments = gpt2.train_step(1)
    step = step_named(ipyhlo.code_xla(function)(*arguments), "fusion")
    found, before, after = step.diff(), step.before.splitlines(), step.after.splitlines()
    pairs = [(old, new) for old, new in moved(found) if old.name not in ("constant", "broadcast")]
    assert len(pairs) > 200 and found.removed < 0.05 * found.moved
    for old, new in pairs:
        assert before[old.line].partition(", metadata=")[2] == after[new.line].partition(", metadata=")[2]
