first = step(legal, "cse")
assert (legal.steps()[0].before.count("chlo.sinh"), first.op_counts["chlo.sinh"]) == (2, 1)
last = step(legal, "chlo-legalize-to-stablehlo")
assert last.diff().added > 12 and {"stablehlo.exponential", "stablehlo.select"} <= set(last.op_counts)

assert "algsimp" in names(compiled.find("divide")) and "0.333333343" in str(compiled)
assert counts(compiled)["fusion"] == 1 and len(compiled.steps("native")) == 1

assert ipyhlo.compare(with_algsimp, without).results().verdict == "rounding only"
assert "mul" in str(native) and "sinh" not in "".join(native.steps()[0].op_counts)
