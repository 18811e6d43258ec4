assert lowered.steps()[0].op_counts.keys() >= {"stablehlo.log", "stablehlo.constant"}
assert "chlo" not in str(lowered)
assert lowered.check_result().verdict == "same result"
assert checked.finding.step.name == "lower-asinh"
assert "jnp.arcsinh" in checked.finding.source.text
assert small.ops == 1
assert small.execute().tolist() == [[-jnp.inf]]
assert -20 < small.with_options(optimize=False).execute().item() < 0
assert "readings" not in small.bug_report()
assert crash.failure.pass_name == again.failure.pass_name == "fussy-asinh"
assert crash.steps()
