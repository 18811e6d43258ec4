assert counts(unrolled) == {"tanh": 3, "mul": 1} and repr(unrolled) == "<Run of smooth(x: f32[4])>"
assert counts(rolled)["tanh"] == 1 and counts(rolled)["scan"] == 1

assert [f.kind for f in captured.findings] == ["captured_constant"] and "1 MiB" in captured.findings[0].message
assert before == after == 512 and ipyhlo.code_xla(passed)(jnp.ones(512), table).findings == []

assert len(traces) == 2 and calls.stage == "jaxpr" and "weak" in calls.summary and not calls.diff("hlo")
assert "cond" in counts(single) and "cond" not in counts(batched) and {"select_n", "exp", "neg"} <= set(counts(batched))
assert "conditional" not in counts(batched, "hlo")
