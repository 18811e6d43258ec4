assert '[{"x"}, {"y"}]' in next(line for line in str(propagated).splitlines() if "stablehlo.tanh" in line)
assert "sdy-user-priority-propagate" in changed(propagated) and propagated.collectives == []
assert "f32[32,4]" in step(propagated, "spmd-partitioning", "hlo").after
assert [(c.kind, len(c.groups[0])) for c in summed.collectives] == [("all-reduce", 4)]
assert [[(c.kind, c.bytes) for c in r.collectives] for r in (known, unknown)] == [
    [("collective-permute", 4)],
    [("all-gather", 4096)],
]

assert [c.kind for c in update.collectives] == ["all-gather"] * 2
if have("enzyme"):
    assert {c.kind for c in rewritten.collectives} == {"collective-permute"}
    assert sum(c.bytes for c in rewritten.collectives) < sum(c.bytes for c in update.collectives) / 10
    assert "stablehlo.pad" in step(rewritten, "optimize-communication", "stablehlo").op_counts
