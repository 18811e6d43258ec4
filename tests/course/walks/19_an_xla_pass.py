import re

from playwright.sync_api import expect


def walk(reader):
    expect(reader.output("-o looked")).to_contain_text("the exponent is made by kBroadcast")

    rewritten = reader.explorer("rewritten")
    expect(rewritten.selected).to_have_text("power-by-logs")
    expect(rewritten.lines("power(", "removed")).to_have_count(1)
    for op in ("log(", "multiply(", "exponential("):
        expect(rewritten.lines(op, "added")).to_have_count(1)
    expect(rewritten.names.filter(has_text=re.compile("^(fusion|power-by-logs)$"))).to_have_text(
        ["fusion", "power-by-logs"]
    )
    rewritten.lines("log(", "added").hover()
    expect(rewritten.source.locator("mark")).to_have_text("pixels**gamma")
    expect(rewritten.root).to_contain_text(re.compile("same result", re.I))
    expect(reader.output("calls_library = ")).to_contain_text(re.compile("calls pow: True.*calls pow: False", re.S))
    expect(reader.output("awkward = ")).to_contain_text("2 NaNs gained")

    late = reader.explorer("late")
    expect(late.selected).to_have_text("gather-late")
    expect(late.lines("all-gather(", "moved").first).to_be_visible()
    expect(late.code.locator(".ih-added, .ih-removed")).to_have_count(0)
    expect(reader.output("-o late")).to_contain_text("peak: 19 MiB")
    expect(reader.output("PINNED = ")).to_contain_text("`CHECK: log(` fails")
