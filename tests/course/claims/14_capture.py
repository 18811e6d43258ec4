assert sorted(record.name for record in slow) == ["error"] * 3 + ["step"] * 6
assert [record.name for record in fast] == ["padded_step", "error_of"]
assert len(again) == 0
reasons = " ".join(record.reason for record in slow)
assert all(cause in reasons for cause in ("static value of rate", "f32[32,8] to f32[4,8]", "new function object"))

rates = [0.2, 0.1, 0.2 / 3]
replayed = np.zeros(8, np.float32)
for rate in rates:
    for x, y in batches():
        replayed = padded_step(replayed, pad(x), pad(y), pad(np.ones_like(y)), rate)
assert np.allclose(replayed, w, atol=1e-4)
assert [len(x) for x, _ in batches()] == [32, 32, 32, 4]
