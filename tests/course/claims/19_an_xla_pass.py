changed = [each.name for each in rewritten.steps() if each.changed]
assert changed.index("fusion") < changed.index("power-by-logs")
assert counts(rewritten)["fusion"] == counts(plain)["fusion"] == 1
assert rewritten.memory().peak_bytes == plain.memory().peak_bytes
assert ("llvm.pow" in plain.steps("llvm")[0].after) == (jax.__version_info__ < (0, 12, 2))
if jax.__version_info__ >= (0, 12, 2):
    assert plain.steps("llvm")[0].after.count(" x float>") > 1.5 * rewritten.steps("llvm")[0].after.count(" x float>")
assert "llvm.pow" not in rewritten.steps("llvm")[0].after
assert " x float>" in rewritten.steps("llvm")[0].after
assert "%log_pow.0" in str(rewritten)

assert rewritten.check_result().verdict == "same result"
assert rewritten.check_result().reason.endswith("on these arguments.")
assert awkward.check_result().verdict == "differs"
assert str(awkward.execute().tolist()) == "[nan, nan, 0.0]"

assert order_of(early).startswith("G G G G G G .")
assert order_of(late).count("G .") == 6
assert [round(run.memory().peak_bytes / 2**20) for run in (early, late)] == [35, 19]
assert counts(late) == counts(early)
