assert counts(unrolled) == {"tanh": 3, "mul": 1}
assert counts(rolled) == {"scan": 1, "tanh": 1}
assert before == after == 512
assert len(traces) == 2
assert "weak" in calls.summary
assert not calls.diff("hlo")
assert "cond" in counts(ipyhlo.code_jaxpr(expensive_if_positive)(x))
assert "cond" not in counts(batched)
assert {"select_n", "exp", "neg"} <= set(counts(batched))
assert (2.0 * x.astype("float16")).dtype == "float16"
