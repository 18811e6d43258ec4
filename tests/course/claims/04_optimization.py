assert counts(ordered)["stablehlo.sine"] == 2
assert repeats.most_common(1)[0][0] == "dce"
assert repeats["dce"] > 5
if have("enzyme"):
    assert 300 < sum(len(each.patterns) for each in rewritten._compilation.plan.listed) < 1000
    assert [op for op in counts(rewritten) if op.startswith("stablehlo")] == ["stablehlo.sine"]
