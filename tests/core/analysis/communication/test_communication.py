"""Why each collective is there, and how each value is sharded."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import with_sharding_constraint
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import fsdp
import gpt2
import ipyhlo
from ipyhlo.analysis.attribution.tree import breakdown_of
from programs import needs_cuda, ramp, sharded

MESH = AbstractMesh((4, 2), ("x", "y"), axis_types=(AxisType.Auto,) * 2)
UP, DOWN = 'inner = jax.nn.gelu(h @ w["up"])', 'h = h + inner @ w["down"]'
TARGETS = ["cpu", pytest.param("h100", marks=needs_cuda)]


def on(*spec):
    return NamedSharding(MESH, P(*spec))


def array(shape, *spec):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=on(*spec))


def gathers(run):
    return [finding for finding in run.findings if finding.kind == "all_gather"]


@pytest.mark.parametrize("target", TARGETS)
def test_fsdp_gathers_are_told_from_tensor_parallel_sums(target):
    step, arguments = fsdp.train_step()
    run = ipyhlo.code_xla(step, target=target)(*arguments)
    rows = {(row.source.text, row.group): row for row in breakdown_of(run.collectives).rows}
    assert {collective.count for collective in run.collectives} == {16} and len(rows) == 6
    for line, weight in ((UP, "params['up']"), (DOWN, "params['down']")):
        gather, total = rows[line, "all-gather over fsdp"], rows[line, "all-reduce over tp"]
        assert gather.amount == 2 * 16 * (1024 * 2048 * 4) * 3 / 4  # each of four devices has a quarter already
        assert total.amount == 16 * (2048 * 1024 * 4)  # of two devices, each sends a half twice
        contracted = f"{weight} is sharded over fsdp along the axis that this dot contracts."
        assert any(figure.reason.endswith(contracted) for figure in gather.figures)
        assert weight in total.reason and "over tp" in total.reason and "partial sum" in total.reason
    assert gathers(run) == []


def test_a_variable_called_a_keeps_its_case():
    run = ipyhlo.code_xla(lambda a, w: a @ w)(array((64, 64), None, "y"), array((64, 64), "y"))
    assert run.collectives[0].reason.startswith("a and w are sharded")


def test_a_model_under_fsdp_has_a_line_for_every_array_and_no_gather_to_report():
    step, arguments = gpt2.with_fsdp(2, width=64, heads=4, vocab=256, length=16)
    run = ipyhlo.code_xla(step)(*arguments)
    transfers = [transfer for collective in run.collectives for transfer in collective.transfers]
    assert all(transfer.source for transfer in transfers) and gathers(run) == []
    for layer in (0, 1):
        reasons = [each for each in transfers if each.reason.startswith(f"params['blocks'][{layer}]['qkv'] is sharded")]
        assert reasons and all('block["qkv"]' in each.source.text for each in reasons)


@pytest.mark.parametrize("target", TARGETS)
def test_combined_sums_are_shared_out_to_their_lines(target):
    def loss(small, large, x):
        hidden = jnp.tanh(x @ small)
        return (hidden @ large).sum()

    run = ipyhlo.code_xla(jax.grad(loss, (0, 1)), target=target)(array((16, 32)), array((32, 64)), array((8, 16), "x"))
    by_line = {row.source.text: row.amount for row in breakdown_of(run.collectives).rows}
    sent = 4 * 2 * 3 / 4  # bytes for each element, on a ring of four
    assert by_line == {"hidden = jnp.tanh(x @ small)": 16 * 32 * sent, "return (hidden @ large).sum()": 32 * 64 * sent}


def sets_rows(x):
    x = x * 0.5
    x = x.at[0:3].set(1.0)  # here
    return x + 1


def accumulates(x):
    x = jnp.sin(x)
    x = jnp.cumsum(x, axis=0)  # here
    return x + 1


def is_constrained_later(x):
    x = with_sharding_constraint(x * 2, on("x"))
    x = jnp.cos(x)
    x = with_sharding_constraint(x, on())  # here
    return x + 1


def multiplies_all_pairs(x):
    x = jnp.tanh(x)
    pairs = x @ x.T  # here
    return pairs + 1


@pytest.mark.parametrize("function", [sets_rows, accumulates, is_constrained_later, multiplies_all_pairs])
def test_a_gather_names_the_line_that_needs_it(function):
    [finding] = gathers(ipyhlo.code_xla(function)(array((64, 32), "x")))
    assert finding.source.text.endswith("# here") and "a whole sharded array on every device" in finding.message


def test_a_constraint_is_given_even_if_xla_has_no_use_for_it():
    found = ipyhlo.code_xla(is_constrained_later)(array((64, 32), "x")).shardings
    assert [each.spec for each in found if each.is_given] == [P("x"), P("x"), P()]


def test_a_gather_for_the_result_says_so():
    [gather] = ipyhlo.code_xla(jax.jit(jnp.cos, out_shardings=on()))(array((64, 32), "x")).collectives
    assert "returns it with another sharding" in gather.reason or "P()" in gather.reason


def test_half_an_array_is_not_called_whole_because_another_has_its_shape():
    [finding] = gathers(
        ipyhlo.code_xla(lambda x, w: (accumulates(x), w + 1))(array((64, 32), "x", "y"), array((64, 16)))
    )
    assert "f32[64,16]" in finding.message and "whole" not in finding.message


def test_groups_are_device_ids_on_a_mesh_in_any_order():
    mesh = Mesh(np.array(jax.devices()[2:6]).reshape(2, 2).T, ("a", "b"))
    x = jax.device_put(np.ones((4, 4), "f"), NamedSharding(mesh, P("a", "b")))
    [total] = ipyhlo.code_xla(lambda x: x.sum(0))(x).collectives
    assert list(map(list, total.groups)) == mesh.device_ids.T.tolist() and total.axes == ("a",)


def test_the_count_is_unknown_in_a_branch_and_in_a_loop_of_unknown_length():
    def centre(_, x):
        return x - x.mean()

    def program(x, count):
        x = jax.lax.fori_loop(0, 3, lambda _, x: jax.lax.fori_loop(0, 5, centre, x), x)
        x = jax.lax.fori_loop(0, count, centre, x)
        return jax.lax.cond(count > 3, lambda: x / x.max(), lambda: x)

    found = ipyhlo.code_xla(program)(array((64, 32), "x"), jnp.int32(4)).collectives
    assert sorted((each.count for each in found), key=str) == [15, None, None] and "taken once" in found.summary


def test_collectives_that_the_user_wrote_keep_their_own_lines_when_combined():
    def local(v):
        first = jax.lax.psum(v, "y")
        second = jax.lax.psum(v * 2, "y")
        return first * second

    x = sharded(ramp(8, 8), "x", "y")
    run = ipyhlo.code_xla(jax.shard_map(local, mesh=x.sharding.mesh, in_specs=P("x", "y"), out_specs=P("x")))(x)
    transfers = [transfer for collective in run.collectives for transfer in collective.transfers]
    assert sorted(transfer.source.text.split()[0] for transfer in transfers) == ["first", "second"]
    assert {transfer.reason for transfer in transfers} == {"The program asks for it: psum over y."}
    assert "shard_map" in run.shardings.summary


@pytest.mark.parametrize("target", TARGETS)
def test_shardings_are_given_or_propagated(target):
    step, arguments = fsdp.train_step()
    found = ipyhlo.code_xla(step, target=target)(*arguments).shardings
    given = {each.name or each.source.text[:39]: each.spec for each in found if each.is_given}
    assert given == {
        "params['up']": P(None, "fsdp", "tp"),
        "params['down']": P(None, "tp", "fsdp"),
        "x": P("fsdp"),
        "return jax.lax.with_sharding_constraint": P("fsdp"),
    }
    [inner] = [each for each in found if each.source.text == UP and each.type == "f32[8192,4096]"]
    assert (inner.spec, inner.is_given, inner.shard_shape) == (P("fsdp", "tp"), False, (2048, 2048))
    assert found.mesh == {"fsdp": 4, "tp": 2} and found[0].source.text == DOWN


def test_the_outputs_shardings_are_those_that_jax_returns():
    def three(x, w):
        return x @ w, x.sum(1), jnp.sin(x).T

    x, w = sharded(ramp(8, 8), "x"), sharded(ramp(8, 8), None, "y")
    function = jax.jit(three, out_shardings=(None, None, sharded(ramp(8, 8), "y").sharding))
    outputs = [each for each in ipyhlo.code_xla(function)(x, w).shardings if each.name.startswith("result")]
    assert [each.spec for each in outputs] == [out.sharding.spec for out in function(x, w)]
    assert [each.is_given for each in outputs] == [False, False, True]


def test_one_device_has_no_shardings():
    run = ipyhlo.code_xla(jnp.sin)(ramp(4))
    assert run.shardings == run.collectives == [] and "one device" in repr(run.shardings)


def test_without_dumps_of_passes_no_line_is_guessed(tmp_path):
    x = sharded(ramp(64, 32), "x")
    jax.jit(accumulates).lower(x).compile({"xla_dump_to": str(tmp_path)})
    run = ipyhlo.code_ir(tmp_path)
    [gather] = run.collectives
    assert (gather.source, gather.axes, gather.count) == (None, ("x",), 1) and "xla_dump_hlo_pass_re" in gather.reason
    assert [each.spec for each in run.shardings] == [P("x")] and "only the given" in run.shardings.summary


@pytest.mark.parametrize(
    ("collective", "share"),
    [
        (lambda v: jax.lax.psum(v, "x"), 2 * 3 / 4),
        (lambda v: jax.lax.psum_scatter(v, "x", tiled=True), 3 / 4),
        (lambda v: jax.lax.all_gather(v, "x", tiled=True), 3),
        (lambda v: jax.lax.all_to_all(v, "x", 0, 0, tiled=True), 3 / 4),
        (lambda v: jax.lax.ppermute(v, "x", [(0, 1), (1, 2), (2, 3), (3, 0)]), 1),
    ],
)
def test_bytes_sent_are_those_of_a_ring(collective, share):
    local = jax.shard_map(collective, mesh=MESH, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    found = ipyhlo.code_xla(local)(array((4 * 1024,), "x")).collectives
    assert found.bytes_sent == share * 4096
    assert found.summary.startswith("Each device sends")


@needs_cuda
@pytest.mark.parametrize(("result", "mebibytes"), [((), 448), (("d",), 224)])
def test_a_collective_takes_the_time_of_its_bytes_on_the_links(result, mebibytes):
    mesh = Mesh(np.array(jax.devices()), ("d",))
    x = jax.ShapeDtypeStruct((8192, 8192), "float32", sharding=NamedSharding(mesh, P("d")))
    run = ipyhlo.code_xla(lambda x: with_sharding_constraint(x.T @ x, NamedSharding(mesh, P(*result))), target="h100")(
        x
    )
    [op] = [op for op in run.profile().ops if op.bound == "network"]
    assert run.collectives.bytes_sent == mebibytes << 20
    assert op.seconds * op.efficiency == pytest.approx((mebibytes << 20) / 450e9)


@needs_cuda
def test_a_send_is_counted_once_with_its_receive():
    def hand_on(x):
        token = jax.lax.psend(x, "x", [(0, 1)])
        return jax.lax.precv(token, jax.ShapeDtypeStruct(x.shape, x.dtype), "x", [(0, 1)])

    local = jax.shard_map(hand_on, mesh=MESH, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    found = ipyhlo.code_xla(local, target="h100")(array((4 * 1024,), "x")).collectives
    assert [(each.kind, each.bytes_sent) for each in found] == [("send", 4096)]
