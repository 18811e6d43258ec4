import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ipyhlo
from programs import assert_same, case, names, needs_enzyme, ramp, sharded

STENCILS = {
    "roll": lambda x, y: jnp.roll(x, 100, 0),
    "pad": lambda x, y: jnp.pad(x, ((5, 15), (0, 0))),
    "wrap": lambda x, y: jnp.concatenate([x[-2:], x, x[:2]]),
    "wrapping pad": lambda x, y: jnp.pad(x, ((4, 4), (0, 0)), mode="wrap"),
    "update": lambda x, y: x.at[5:1009].set(y),
}


def kinds(run):
    return [collective.kind for collective in run.collectives]


def operands(spec):
    return sharded(ramp(1024, 12), *spec), sharded(-ramp(1004, 12), *spec)


@pytest.mark.parametrize("optimize", [True, False])
def test_an_elementwise_kernel_has_no_collective(optimize):
    assert ipyhlo.code_xla(lambda x: jnp.sin(x) * x + 1, optimize=optimize)(operands("xy")[0]).collectives == []


@needs_enzyme
@pytest.mark.parametrize("spec", ["xy", "yx"])
@pytest.mark.parametrize("name", STENCILS)
def test_an_optimized_stencil_only_permutes_and_computes_the_same(name, spec):
    run = ipyhlo.code_xla(STENCILS[name], optimize=True)(*operands(spec))
    assert set(kinds(run)) == {"collective-permute"}
    assert_same(run.execute(), run.with_options(optimize=False).execute())


@needs_enzyme
def test_the_toggle_shows_the_two_all_gathers_of_a_slice_update():
    run = ipyhlo.code_hlo(STENCILS["update"])(*operands("xy"))
    assert kinds(run.with_options(optimize=False)) == ["all-gather"] * 2
    assert "all-gather" in kinds(run.with_options(optimize_communications=False))
    assert "all-gather" not in kinds(run)


@needs_enzyme
def test_the_remedy_for_a_slice_updates_all_gather_removes_it():
    run = ipyhlo.code_xla(STENCILS["update"])(*operands("xy"))
    assert run.with_options(**run.findings[0].remedy).findings == []


def test_each_shardy_pass_is_a_step_and_together_they_are_the_pipeline():
    run = ipyhlo.code_hlo(lambda x: jnp.tanh(x) @ x.T, optimize=False, shardy_passes="post_sdy_propagation")(
        operands("xy")[0]
    )
    assert len(run.steps()) > 15 and "sdy.sharding_per_value" in str(run)
    assert "sdy-user-priority-propagate" in names(step for step in run.steps() if step.changed)
    from ipyhlo.mlir import pass_manager

    module = pass_manager.parse(run.steps()[0].before)
    pass_manager.PassManager.parse("builtin.module(sdy-propagation-pipeline)", module.context).run(module.operation)
    assert str(module) == str(run)
    assert run.with_options(shardy_passes="none").steps() == []


def test_collectives_are_credited_to_the_partitioner_and_to_their_lines():
    run = case("roll_collectives")
    found = {collective.kind: collective for collective in run.collectives}
    gather, permute = found["all-gather"], found["collective-permute"]
    assert (gather.bytes, gather.groups, gather.pass_name) == (256, (tuple(range(8)),), "spmd-partitioning")
    assert (permute.bytes, permute.groups[0], permute.pass_name) == (4, (0, 1), "spmd-partitioning")
    assert (gather.source.text, permute.source.text) == ("moving = jnp.roll(u, offset)", "fixed = jnp.roll(u, 1)")
    assert names(run.find("all-gather")) == ["spmd-partitioning"]
    [finding] = run.findings
    assert (finding.kind, finding.step.name, finding.source) == ("all_gather", "spmd-partitioning", gather.source)


@pytest.mark.parametrize("devices", [8, 64])
def test_an_abstract_mesh_needs_no_devices_in_the_kernel(devices):
    sharding = NamedSharding(AbstractMesh((devices,), ("d",)), P("d"))
    run = ipyhlo.code_hlo(jnp.sum)(jax.ShapeDtypeStruct((128,), jnp.float32, sharding=sharding))
    [reduce] = run.collectives
    assert (reduce.kind, reduce.groups) == ("all-reduce", (tuple(range(devices)),))
    assert run.execute(np.ones(128)) == 128
    with pytest.raises(ipyhlo.OptionError, match=f"mesh has {devices} devices"):
        run.with_options(devices=2)


def test_explicit_axes():
    mesh = jax.make_mesh((2, 4), ("x", "y"), axis_types=(AxisType.Explicit,) * 2)
    with jax.set_mesh(mesh):
        x = jax.device_put(jnp.arange(64.0).reshape(8, 8), P("x", "y"))
        run = ipyhlo.code_hlo(lambda x: (x * 2).sum(0))(x)
    [reduce] = run.collectives
    assert reduce.groups == ((0, 4), (1, 5), (2, 6), (3, 7))
    np.testing.assert_array_equal(run.execute(), np.asarray(x).sum(0) * 2)
    assert not run.blame().differs


def test_a_collective_that_the_user_wrote_is_credited_to_no_pass():
    x = sharded(jnp.ones((8, 8)), "x", "y")
    psum = jax.shard_map(lambda v: jax.lax.psum(v, "y"), mesh=x.sharding.mesh, in_specs=P("x", "y"), out_specs=P("x"))
    run = ipyhlo.code_hlo(psum)(x)
    [reduce] = run.collectives
    assert (reduce.pass_name, reduce.groups) == (None, ((0, 1, 2, 3), (4, 5, 6, 7)))
    assert not run.blame().differs


def test_devices_applies_where_the_ir_does_not_say():
    text = "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> { return %x : tensor<8xf32> }"
    assert "num_partitions=4" in ipyhlo.code_ir(text, devices=4).text("hlo")
