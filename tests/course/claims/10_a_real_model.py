assert products == 39
assert len(str(model).splitlines()) > 1000
assert "algsimp" in [each.name for each in model.find("divide")]
assert jax.eval_shape(scaled, half, half).dtype == jnp.float32
assert sizes["in_a_loop"][1] > 3 * sizes["in_a_loop"][0]
assert sizes["in_a_scan"][0] == sizes["in_a_scan"][1]
# Exercise 1
assert jax.jit(train_step).lower(*shapes(12)).as_text().count("stablehlo.dot_general") == 219
