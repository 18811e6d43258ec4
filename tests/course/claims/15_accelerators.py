assert tiled_bytes(1_000_000, 3) / tiled_bytes(3, 1_000_000) > 15.99
assert sum(math.prod(each.shape) for each in weights.values()) * 4 == 16 * 2**30
assert (interpreted.execute() == 3).all()
assert "tpu_custom_call" in lowered.as_text()
if have("cuda"):
    assert large.memory().peak_bytes > large.memory().limit_bytes > saving.memory().peak_bytes
    assert all("jnp.tanh" in buffer.source.text for buffer in large.memory().buffers[:2])
    assert large.findings[0].kind == "out_of_memory"
    # The lesson explains XLA's warning about rematerialization, and no other.
    warnings = [each.message for each in large.findings if each.kind == "xla_warning"]
    assert [each for each in warnings if "rematerialization" not in each] == []
if have("cuda") and jax.__version_info__ >= (0, 12):
    assert "sizePerThread" not in spreading.before
    assert "#blocked" in spreading.after
# Exercise 2: JAX accepts each of the solution's blocks
for block_shape in ((128, 1024), (256, 512), (512, 256), (1024, 128)):
    jax.jit(scale, static_argnums=(1, 2)).trace(array(4096, 1024), *block_shape).lower(lowering_platforms=("tpu",))
