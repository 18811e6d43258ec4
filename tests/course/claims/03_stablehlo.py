assert dense.text().count("broadcast_in_dim") == 2 and "contracting_dims = [1] x [0]" in dense.text()
assert "tensor<1x4xf32>" in dense.text() and all(part in str(loop) for part in ("stablehlo.while", "cond {", "do {"))

assert expanded.steps()[0].diff().added > 10 and {"stablehlo.select", "stablehlo.exponential_minus_one"} <= set(
    counts(expanded)
)
assert abs(textbook / tiny - 1) > 1e-3 > abs(careful / tiny - 1)

assert "restricted to 'func.func'" in refusal and "chlo" not in str(mine)

assert "stablehlo.tanh" in str(dense)
