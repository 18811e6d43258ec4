assert (
    products == 3 * (6 * LAYERS + 1)
    and len(str(model).splitlines()) > 2000
    and "algsimp" in names(model.find("divide"))
)
assert (saving.cost.temporary_bytes < model.cost.temporary_bytes) == (jax.__version_info__ >= (0, 12))
assert saving.steps()[0].op_counts["dot"] > products

assert crash.failure.pass_name == again.failure.pass_name == "check-collectives" and crash.steps("stablehlo")
assert "SIGABRT" in crash.failure.message
