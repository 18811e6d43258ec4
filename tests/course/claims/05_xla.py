assert [round(run.cost.bytes_accessed / 2**20) for run in (fused, unfused)] == [2, 10]
assert fused.cost.temporary_bytes == 0
assert len(fused.steps("native")) == 1
assert counts(unfused)["broadcast"] == 2
assert mended.findings == []
assert ipyhlo.compare(draining, mended).results().verdict == "identical"
assert (
    ipyhlo.compare(draining, draining.with_options(excluded_passes="copy-insertion")).results().verdict == "different"
)
# Exercise 1
assert ipyhlo.code_xla(lambda x, y: x * y + jnp.exp(x))(x, x).cost.bytes_accessed == 3 * 2**20
