"""`by(...)`: figures summed by module, function, phase and line."""

import re

import jax
import jax.numpy as jnp
import optax
import pytest
from jax.sharding import PartitionSpec as P

import ipyhlo
from programs import flax_nnx, needs_cuda

ROWS, WIDTH, LAYERS = 512, 256, 4
A100 = """gpu_device_info { core_count: 108 fpus_per_core: 64 clock_rate_ghz: 1.41 memory_bandwidth: 2039000000000
cuda_compute_capability { major: 8 } }"""


def dense(x, w):
    return x @ w


def loss(params, x):
    for at, (narrow, wide) in enumerate(params["blocks"]):
        with jax.named_scope(f"block_{at}"):
            with jax.named_scope("narrow"):
                x = jnp.tanh(dense(x, narrow))
            with jax.named_scope("wide"):
                x = jnp.tanh(dense(x, wide))[:, :WIDTH]
    return jnp.square(x).sum()


def arguments(**placed):
    def shape(*dims):
        return jax.ShapeDtypeStruct(dims, "float32", **placed)

    return {"blocks": [(shape(WIDTH, WIDTH), shape(WIDTH, 8 * WIDTH))] * LAYERS}, shape(ROWS, WIDTH)


def training(optimizer, rows=ROWS):
    def step(params, opt_state, x):
        updates, opt_state = optimizer.update(jax.grad(loss)(params, x), opt_state, params)
        return optax.apply_updates(params, updates), opt_state

    params, x = arguments()
    x = x.update(shape=(rows, WIDTH))
    return ipyhlo.code_xla(jax.jit(step, donate_argnums=(0, 1)))(params, jax.eval_shape(optimizer.init, params), x)


@pytest.fixture(scope="module")
def run():
    return training(optax.chain(optax.clip_by_global_norm(1), optax.adam(1e-3)))


def nodes(tree):
    return [tree, *(node for child in tree.children for node in nodes(child))]


@pytest.mark.parametrize("way", ["module", "function", "phase", "line"])
def test_children_add_up_and_the_largest_is_first(run, way):
    for found, total in ((run.profile(), run.profile().seconds), (run.memory(), run.memory().peak_bytes)):
        tree = found.by(way)
        assert tree.amount == pytest.approx(total)
        for node in (node for node in nodes(tree) if node.children):
            amounts = [child.amount for child in node.children]
            assert sum(amounts) == pytest.approx(node.amount)
            assert amounts == sorted(amounts, reverse=True)


def test_one_shared_line_is_split_among_its_modules_by_their_work():
    tree = ipyhlo.code_xla(loss)(*arguments()).profile().by("module")
    assert tree["block_1/wide"].amount / tree["block_1/narrow"].amount == pytest.approx(8, rel=0.15)


def test_the_backward_pass_takes_twice_the_forward(run):
    phases = run.profile().by("module")["block_2/wide"].phases
    assert phases["backward"] / phases["forward"] == pytest.approx(2, rel=0.15)


def test_an_optax_update_is_a_scope_of_its_own(run):
    assert list(run.profile().by("module")["optimizer"].phases) == ["other"]


def test_like_layers_fold_into_one_row(run):
    tree = run.profile().by("module")
    assert tree.folded()["4 × block/wide"].amount == pytest.approx(
        sum(tree[f"block_{n}/wide"].amount for n in range(4))
    )
    assert "4 × block" in repr(tree)
    assert "block_1" not in repr(tree)


def test_functions_nest_as_they_were_called(run):
    assert run.profile().by("function")["loss/dense"].amount > run.profile().seconds / 2


def test_an_item_has_its_scope_stack_and_phase(run):
    slowest = run.profile().ops[0]
    assert slowest.scope[1:] == ("wide",)
    assert [frame.text for frame in slowest.stack][-2:] == ["x = jnp.tanh(dense(x, wide))[:, :WIDTH]", "return x @ w"]
    assert slowest.phase in ("forward", "backward")


def test_a_wrong_way_or_path_says_what_there_is(run):
    with pytest.raises(ipyhlo.OptionError, match="Did you mean 'module'"):
        run.memory().by("modul")
    tree = run.profile().by("Modules")
    with pytest.raises(KeyError, match=r"There is no 'head'.*'block_"):
        tree["head"]
    with pytest.raises(KeyError, match="4 nodes fit 'wide'"):
        tree["wide"]


def test_a_gradient_is_named_after_its_weight_though_clipping_mixes_them_all():
    run = training(optax.chain(optax.clip_by_global_norm(1), optax.adam(1e-3)), rows=16)
    gradients = {each.of: each for each in run.memory().buffers if each.holds == "gradients"}
    wide = gradients["params['blocks'][2][1]"]
    assert (wide.bytes, wide.scope) == (4 * 8 * WIDTH**2, ("block_2", "wide"))
    assert wide.role == "gradient of params['blocks'][2][1]"


@pytest.fixture(scope="module")
def llama_run():
    flax_nnx()
    import llama

    step, arguments = llama.training(llama.Config(length=128))
    return ipyhlo.code_xla(step, target="h100")(*arguments)


@needs_cuda
def test_a_backward_kernel_that_repeats_a_forward_op_is_backward(llama_run):
    schedule = {name: at for at, name in enumerate(re.findall(r"%(\S+) = ", llama_run.text()))}
    kernels = [op for op in llama_run.profile().ops if op.scope[:1] == ("blocks",) and op.seconds > 1e-6]
    forward, backward = ([schedule[op.name] for op in kernels if op.phase == it] for it in ("forward", "backward"))
    assert max(forward) < min(backward)


@needs_cuda
def test_a_gradient_is_named_before_fsdp_scatters_it(llama_run):
    buffers = llama_run.memory().buffers
    whole = [each for each in buffers if each.type == "bf16[5632,2048]" and each.phase == "backward"]
    assert {each.of for each in whole} <= {f"model.blocks[{at}].down.kernel" for at in range(4)}
    assert whole


def test_a_returned_gradient_is_named_too():
    outputs = [each for each in ipyhlo.code_xla(jax.grad(loss))(*arguments()).memory().buffers if each.kind == "output"]
    assert len(outputs) == 2 * LAYERS
    assert all(each.of == each.name.replace("result", "params") for each in outputs)


@pytest.mark.parametrize("target", ["cpu", pytest.param("h100", marks=needs_cuda)])
def test_what_fsdp_sends_goes_to_each_layer_by_its_size(target):
    mesh = jax.sharding.AbstractMesh((8,), ("fsdp",), axis_types=(jax.sharding.AxisType.Auto,))
    rows = jax.NamedSharding(mesh, P("fsdp"))
    params, x = arguments(sharding=rows)
    sent = ipyhlo.code_xla(loss, target=target)(params, x.update(shape=(64 * ROWS, WIDTH))).collectives
    tree = sent.by("module")
    assert tree.amount == sent.bytes_sent
    assert tree["block_3/wide"].amount == 4 * 8 * WIDTH**2 * 7 / 8
    assert tree["block_3/narrow"].amount == 4 * WIDTH**2 * 7 / 8


def test_what_a_scan_saves_inside_a_checkpoint_is_called_that_at_the_bodys_line():
    def layer(h, w):
        wide = jnp.tanh(h @ w)
        return wide @ w.T, None

    whole = jax.checkpoint(lambda weights, h: jnp.square(jax.lax.scan(layer, h, weights)[0]).mean())
    memory = ipyhlo.code_xla(jax.grad(whole))(jnp.ones((16, 64, 256)), jnp.ones((2048, 64))).memory()
    largest = memory.buffers[0]
    assert (largest.type, largest.kind) == ("f32[16,2048,256]", "saved for the backward pass")
    assert largest.source.text == "wide = jnp.tanh(h @ w)"
    [carried] = [each for each in memory.buffers if each.type == "f32[16,2048,64]"]
    assert (carried.kind, carried.source.text) == (largest.kind, largest.source.text)
    assert "Put jax.checkpoint on the loop's body" in memory.summary


def test_a_dump_folder_and_final_hlo_use_the_scopes_that_they_have(tmp_path):
    flags = {"xla_dump_to": str(tmp_path), "xla_dump_hlo_as_text": True}
    compiled = jax.jit(jax.grad(loss)).lower(*arguments()).compile(flags)
    for given in (tmp_path, compiled.as_text()):
        assert "of it in wide of 4 × block" in ipyhlo.code_ir(given).profile().summary.split(". ")[0]
    assert ipyhlo.code_ir(tmp_path).memory().by("module")["block_0/wide"].amount >= 4 * 8 * WIDTH**2


@needs_cuda
def test_a_gpus_hlo_is_priced_for_the_card_that_is_described_beside_it(tmp_path):
    described = ipyhlo.code_xla(loss, target="a100")(*arguments())
    (tmp_path / "step.hlo").write_text(described.text())
    with pytest.raises(ipyhlo.CompileError, match="does not say which"):
        ipyhlo.code_ir(tmp_path / "step.hlo").profile()
    (tmp_path / "step.gpu_target_config.pbtxt").write_text(A100)
    seconds = ipyhlo.code_ir(tmp_path / "step.hlo").profile().seconds
    assert seconds == pytest.approx(described.profile().seconds, rel=0.1)
