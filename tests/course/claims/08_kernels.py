[only] = kernel.steps()
assert {"getelementptr", "load", "store", "fmul", "fadd", "br", "phi"} <= set(only.op_counts)
assert only.op_counts["fmul"] > 1
assert first.changed

ops = assembly.steps()[0].op_counts
assert not any(op.startswith(("vmulp", "vaddp")) for op in ops)
assert trips * fmas * lanes == 1024
assert sum(number for op, number in ops.items() if op.startswith("vmov")) > 2 * fmas
assert lanes != 8 or (trips * fmas == 128 and 500 < trips * sum(ops.values()) < 3000)
assert any("div" in op for op in dense.steps()[1].op_counts)
