assert jnp.bfloat16(256) + 1 == 256
assert jnp.isinf(jnp.float16(256) * 256)
assert jnp.finfo("float16").max == 65_504
assert [jnp.finfo(each).nmant + 1 for each in ("float32", "bfloat16", "float16")] == [24, 8, 11]
assert all(3e38 < float(jnp.finfo(each).max) < 3.5e38 for each in ("float32", "bfloat16"))
if have("enzyme"):
    assert jnp.isnan(difference.execute()).sum() == 2
    assert promised.execute().tolist() == [0, 0, 0]
assert mask.execute().tolist() == [0.5, 0, 0]
assert jnp.isnan(masked(*arguments)).sum() == 2
assert "select(" in mask_blame.steps[0].after
assert "multiply(" not in mask_blame.steps[0].after

assert det(u, u, w, w).tolist() == [0] * 4
assert abs(fma.execute()).tolist() == [1] * 4
assert (4097 * 8193, (4097 * 8193).bit_length(), int(u[0] * w[0])) == (33_566_721, 26, 33_566_720)
assert fma.blame().passes == ["fusion"]
assert (counts(fma, "llvm")["fmul"], counts(fma, "llvm")["fsub"]) == (2, 1)
assert sum(number for op, number in counts(fma).items() if op.startswith(("vmul", "fmul"))) == 1
assert [(float(sums[0]), bool(nans[1])) for sums, nans in (strict.execute(), fast.execute())] == [(0, True), (1, False)]
# Exercise 2: the checker's rule is the compiler's
for divisor in (8.0, 10.0):
    dividing = ipyhlo.code_xla(lambda x: x / divisor)(jnp.arange(1.0, 1000.0))  # noqa: B023
    moved = ipyhlo.compare(dividing, dividing.with_options(excluded_passes="algsimp")).results()
    assert (moved.verdict == "identical") == (divisor == 8)
