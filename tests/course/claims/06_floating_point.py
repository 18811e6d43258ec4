if have("enzyme"):
    assert "stablehlo.subtract" in counts(difference) and jnp.isnan(difference.execute()).sum() == 2
    assert difference.with_options(no_nan=True).execute().tolist() == [0, 0, 0]
assert mask.execute().tolist() == [0.5, 0, 0] and mask_blame.passes == ["algsimp"]
assert "select(" in mask_blame.steps[0].after and "multiply(" not in mask_blame.steps[0].after

assert (
    det(u, u, w, w).tolist() == [0] * 4 and abs(fma.execute()).tolist() == [1] * 4 and (4097 * 8193).bit_length() == 26
)
assert fma.blame().passes == ["fusion"] and (counts(fma, "llvm")["fmul"], counts(fma, "llvm")["fsub"]) == (2, 1)
assert sum(n for op, n in counts(fma).items() if op.startswith(("vmul", "fmul"))) == 1
assert [r[0][0] for r in (strict.execute(), fast.execute())] == [0, 1]
assert [bool(r[1][1]) for r in (strict.execute(), fast.execute())] == [True, False]
