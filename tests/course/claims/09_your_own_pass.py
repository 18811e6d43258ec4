assert not looked.steps()[0].changed
assert [each.op_counts.get("stablehlo.negate", 0) for each in cancelled.steps()] == [2, 0]
assert merged.steps()[0].diff().added == 2
assert (small.verdict, large.verdict, large.nans_lost) == ("rounding only", "different", 1)
assert jnp.isinf(jnp.exp(100.0))
assert jnp.exp(-100.0) == 0
assert jnp.isnan(g(100.0, -100.0))
