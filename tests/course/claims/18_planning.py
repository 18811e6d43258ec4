assert round(least_seconds * 1000) == 249
assert 4 * WEIGHTS == 16 * GIB
assert [bytes_on_paper(plan) / GIB for plan in PLANS] == [66, 10, 24]
assert [sent_on_paper(plan, ROWS) / GIB for plan in ("FSDP", "tensor")] == [21, 56]
if have("cuda"):
    assert round(runs["data"].memory().limit_bytes / GIB) == 59
    assert [run.memory().fits for run in runs.values()] == [False, True, True]
    for plan, run in runs.items():
        assert 0 < run.memory().peak_bytes - bytes_on_paper(plan) < 3 * GIB, plan
    assert abs(runs["FSDP"].cost.total_flops / (7 * WEIGHTS * ROWS / GPUS) - 1) < 0.01
    assert round(runs["FSDP"].collectives.bytes_sent / GIB) == 21
    assert round(runs["tensor"].collectives.bytes_sent / GIB) == 56
    assert [(each.kind, each.count) for each in runs["tensor"].collectives] == [("all-reduce", 32)] * 2

    assert round(estimates["FSDP"].seconds, 1) == 0.4
    assert 1 < estimates["tensor"].seconds / estimates["FSDP"].seconds < 1.4
    assert estimates["tensor"].exposed_seconds > estimates["FSDP"].exposed_seconds
    assert 0.58 < estimates["FSDP"].utilization < 0.72
    assert "seven training steps" in estimates["FSDP"].summary
    assert "1 to 30% too short" in estimates["FSDP"].summary

    seconds = {tuple(row.point.values()): row.seconds for row in table}
    assert seconds["tensor", 4096] < seconds["FSDP", 4096]
    assert seconds["FSDP", 131072] < seconds["tensor", 131072]
    assert largest.point["rows"] > 1_000_000
# Exercises 1 and 2
assert round(70e9 * 16 / GIB) == 1043
assert round(70e9 * 16 / GIB / 59, 1) == 17.7
assert sent_on_paper("FSDP", 24_576) == sent_on_paper("tensor", 1.5 * HIDDEN)
