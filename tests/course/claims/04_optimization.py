assert (
    counts(inlined)["stablehlo.sine"] == 2
    and "func.call" not in counts(inlined)
    and "call @wave" in inlined.steps()[0].before
)
assert [counts(run)["stablehlo.sine"] for run in orders.values()] == [2, 1]
assert repeats["dce"] > 3 and repeats["algsimp"] > 2

if have("enzyme"):
    assert [op for op in counts(rewritten) if op.startswith("stablehlo")] == ["stablehlo.sine"]
    patterns = step(rewritten, "enzyme-hlo-patterns").rewrites()
    assert len(patterns) >= 2 and 400 < sum(len(p.patterns) for p in rewritten._compilation.plan.listed) < 500
    assert any(str(rewritten.with_options(excluded_passes=p.name)) == str(rewritten) for p in patterns)
    assert [str(run).index("transpose") < str(run).index("sine") for run in directions.values()] == [True, False]
