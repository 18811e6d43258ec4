def saved(run):
    kept = [buffer for buffer in run.memory().buffers if buffer.kind == "saved for the backward pass"]
    return [(buffer.type, buffer.bytes >> 20) for buffer in kept]


peaks = [run.memory().peak_bytes / 2**20 for run in (forward, plain, saving, keeping, donating)]
assert peaks[0] < 16
assert 85 < peaks[1] < 95
assert 25 < peaks[2] < 30
assert [round(peak) for peak in peaks[3:]] == [20, 12]
assert saved(plain) == [("f32[8,2048,512]", 32)] * 2 + [("f32[8,2048,128]", 8)]
assert saved(saving) == [("f32[8,2048,128]", 8)]
assert 1.15 < saving.cost.total_flops / plain.cost.total_flops < 1.19
assert peaks[2] < peaks[1] / 3
assert real.findings[0].kind == "saved_activations"
assert {each.kind for each in real.findings[1:]} <= {"loop_copy"}
assert [line.strip("+ ")[:34] for line in cure.patch.splitlines() if line.startswith("+ ")] == [
    "h, _ = jax.lax.scan(jax.checkpoint"
]
assert cure.run.memory().peak_bytes < real.memory().peak_bytes / 2
assert "not compared" not in cure.summary
# Exercise 2
deeper = {"up": array(32, 128, 512), "down": array(32, 512, 128)}, array(4096, 128), jax.checkpoint(block)
assert saved(ipyhlo.code_xla(jax.grad(loss))(*deeper)) == [("f32[32,4096,128]", 64)]
