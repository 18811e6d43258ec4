import re

from playwright.sync_api import expect


def walk(reader):
    unrolled = reader.explorer("unrolled")
    expect(unrolled.lines("= tanh")).to_have_count(3)
    expect(unrolled.code).to_contain_text("a:f32[4]")
    expect(unrolled.root).to_contain_text("smooth(x: f32[4])")
    expect(reader.output("tracing with")).to_contain_text("Tracer")

    rolled = reader.explorer("rolled")
    expect(rolled.lines("= tanh")).to_have_count(1)
    expect(rolled.code).to_contain_text("length=1000")

    captured, given = reader.explorer("captured"), reader.explorer("given")
    expect(captured.root).to_contain_text("closed(v: f32[512])")
    expect(captured.code).to_contain_text(re.compile(r"lambda \w:f32\[512,512\];"))
    expect(given.root).to_contain_text("passed(v: f32[512], table: f32[512,512])")
    expect(given.code).to_contain_text(re.compile(r"lambda ; \w:f32\[512\] \w:f32\[512,512\]"))
    for explorer, said in ((captured, "1 MiB"), (given, "Nothing stands out")):
        explorer.tab("Findings")
        expect(explorer.panel).to_contain_text(said)
    expect(reader.output("stale = ")).to_contain_text("512.0 512.0")
    expect(reader.output("traces = ")).to_contain_text("2 traces")
    expect(reader.output("calls = ")).to_contain_text(re.compile("weak.*instructions are identical"))

    expect(reader.output("def expensive_if_positive")).to_contain_text("= cond[")
    batched = reader.explorer("batched")
    expect(batched.code).to_contain_text(re.compile("= neg.*= exp.*= select_n"))
    for op in ("neg", "exp"):
        expect(batched.lines(f"f32[3,4] = {op}")).to_have_count(1)
    expect(batched.code).not_to_contain_text("cond")
