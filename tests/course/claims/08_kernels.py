[only] = kernel.steps()
assert all(op in only.before for op in ("getelementptr", "load", "store", "fmul", "fadd", "br ", "phi"))
assert " x float>" in only.after and only.op_counts["fmul"] > 1
ops = counts(assembly)
assert any(op.startswith("vfmadd") for op in ops) and not any(op.startswith(("vmulp", "vaddp")) for op in ops)
assert sum(n for op, n in ops.items() if op.startswith("vmov")) > sum(
    n for op, n in ops.items() if op.startswith("vfmadd")
)

assert ["library call" in s.after for s in dense.steps()] == [True, False] and "call" not in dense.steps()[1].op_counts
assert any("div" in op for op in dense.steps()[1].op_counts)
if have("cuda"):
    assert "%tid.x" in str(ptx) and "sqrt.approx.f32" in str(root) and "sqrt.approx.ftz.f32" in str(fast_root)
