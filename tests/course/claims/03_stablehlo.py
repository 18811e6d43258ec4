assert dense.text().count("= stablehlo.") == 5
assert expanded.steps()[0].diff().added > 15
assert abs(textbook / tiny - 1) > 1e-2
assert abs(careful / tiny - 1) < 1e-6
assert "chlo" not in str(mine)
assert mine.execute(jnp.arange(4.0))[0] == 0
