assert measured.is_measured
assert {op.bound for op in measured.ops} == {"compute", "memory"}
assert {op.bound for op in dense.estimate().ops} == {"compute", "memory"}
for rows, run in products.items():
    assert abs(run.cost.flops / run.cost.bytes_accessed / (2 * rows * N / (4 * (N + 2 * rows))) - 1) < 0.01
assert [products[rows].profile().ops[0].bound for rows in (1, 4096)] == ["memory", "compute"]
assert least_seconds(256) < 1.2 * least_seconds(1)
assert round(989e12 / 3352e9) == 295
assert 450 < left.cost.flops / right.cost.flops < 550
assert [round(least_seconds(rows) * 1e6) for rows in (1, 16)] == [10, 10]
assert round(least_seconds(4096) / least_seconds(1024), 2) == 4
