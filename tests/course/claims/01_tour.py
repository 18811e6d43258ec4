beyond = Counter(counts(compiled)) - Counter(counts(alone))
assert counts(compiled)["fusion"] == 1
assert beyond == {"multiply": 1, "add": 1, "constant": 1, "broadcast": 1}
assert step(legal, "chlo-legalize-to-stablehlo").diff().added > 12
moved = ipyhlo.compare(compiled, without).results()
assert moved.verdict == "rounding only"
assert moved.ulps <= 2
assert all(any("div" in name for name in counts(run, "native")) for run in (native, alone))
# The first two explorers leave the prediction about the division open.
assert not any("divide" in each.before or "0.333" in each.after for each in first.steps())
assert not any("0.333" in each.after for each in legal.steps())
