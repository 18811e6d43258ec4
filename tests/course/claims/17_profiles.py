# A busy machine may finish one call before Python goes on, but not each of twenty.
forward = jax.jit(loss)
assert any(not forward(params, *batch).is_ready() for _ in range(20))

assert [(record.name, record.calls) for record in waiting] == [("step", 5)]
assert waiting.idle_seconds >= 4 * 0.2  # it slept between the five calls
assert [(record.name, record.calls) for record in busy] == [("step", 10)]
assert busy.idle_seconds / busy.seconds < waiting.idle_seconds / waiting.seconds

assert [line.source.text.strip() for line in profile.lines if any("dot" in op.opcode for op in line.ops)] == [
    "return x @ w"
]
assert {"head", "layer_0", "layer_1", "layer_2"} <= {module.name for module in by_module.children}
assert {"forward", "backward"} <= set(by_module["head"].phases)
assert {"head", "layer_0"} <= {module.name for module in by_phase["backward"].children}
assert round(params["head"].size / sum(w.size for w in jax.tree.leaves(layers)), 1) == 3.6

assert max(labels.max() for _, labels in batches) <= 255
assert params["head"].size == 16 * small["head"].size
assert 3 < busy["step"].run.cost.total_flops / trimmed["step"].run.cost.total_flops < 5
assert trimmed["step"].calls == 10
