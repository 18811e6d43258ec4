assert counts(forwards) == {"sin": 1, "cos": 1, "mul": 4, "add_any": 1}
assert abs(backwards.execute() - (jnp.cos(x) * x + jnp.sin(x))) < 1e-6
assert jnp.isfinite(spread(points))
assert jnp.isnan(poisoned.execute()).all()
assert jnp.isnan(still.execute()).all()
assert found.is_backward
assert "gaps * gaps" in found.source.text
assert "jnp.sqrt" in found.cause.text
assert "jnp.sqrt" in still.first_nan().source.text
assert masked_twice(points) == spread(points)
assert cured.first_nan() is None
assert jnp.sign(cured.execute().round(5)).tolist() == [[-1, -1], [0, 0], [1, 1]]
[added] = [line for line in cure.patch.splitlines() if line.startswith("+ ")]
assert "jnp.sqrt(jnp.maximum(squares" in added
assert jnp.allclose(cure.run.execute(), cured.execute(), atol=1e-6)
assert bad.number == 16
assert bad.found.is_backward
assert position.tolist() == [0, 0]
assert jnp.isnan(bad.run.execute()[0]).all()
assert bad.run.execute()[1] == 0
