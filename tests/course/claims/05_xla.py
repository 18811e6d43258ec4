assert (
    names(fused.find("divide")) == ["algsimp"] and fused.cost.temporary_bytes == 0 and len(fused.steps("native")) == 1
)
assert unfused.cost.bytes_accessed > 4 * fused.cost.bytes_accessed

laid_out = step(transposed, "layout-assignment")
assert "{0,1} transpose(" in laid_out.after and laid_out.op_counts["copy"] == 1 and "copy(" not in laid_out.before
assert [f.kind for f in draining.findings] == ["loop_copy"] and mended.findings == []
assert ipyhlo.compare(draining, mended).results().verdict == "identical"
assert ipyhlo.compare(draining, broken).results().verdict == "different"

assert ["params['kernel']" in f.message for f in donating.findings] == [True]
assert remat.op_counts()["tanh"][0] == 8 and "cse removes 8 tanh ops in a" in remat.summary
assert remat.op_counts("stablehlo")["stablehlo.optimization_barrier"][0] == 0
