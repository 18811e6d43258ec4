assert not looked.steps()[0].changed and [s.op_counts.get("stablehlo.negate", 0) for s in cancelled.steps()] == [2, 0]
assert cancelled.steps()[0].diff().modified == 1 and counts(merged)["stablehlo.exponential"] == 1
assert (small.verdict, large.verdict, large.nans_lost) == ("rounding only", "different", 1)
assert invalid.failure.pass_name == "careless" and "does not dominate" in invalid.failure.message
