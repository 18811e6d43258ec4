import re

from playwright.sync_api import expect


def walk(reader):
    lowered = reader.explorer("lowered")
    expect(lowered.code.locator(".ih-added")).to_have_count(6)
    expect(lowered.lines("chlo.asinh", "removed")).to_be_visible()
    expect(lowered.root).to_contain_text("same result")
    expect(reader.output("lowered.check_result()")).to_contain_text("same result")

    broken = reader.explorer("broken")
    broken.tab("Findings")
    for shown in ("lower-asinh changes the result", "squashed = jnp.arcsinh(centred)"):
        expect(broken.panel).to_contain_text(shown)
        expect(reader.output("checked = ")).to_contain_text(shown)
    if reader.is_live:
        broken.tab("Reduce")
        broken.panel.get_by_role("button").first.click()
        expect(broken.panel).to_contain_text("chlo.asinh %arg0 : tensor<1x1xf32>")
    expect(reader.output("small = ")).to_contain_text(
        re.compile(r"tensor<1x1xf32>.*ours: \[\[-inf\]\] +XLA's: \[\[-", re.S)
    )
    for part in ("This program of 1 op", "lower-asinh changes the result", "Versions:", "arguments = "):
        expect(reader.output("small.bug_report()")).to_contain_text(part)

    crash = reader.explorer("crash")
    expect(crash.root).to_contain_text(re.compile("fussy-asinh.*SIGABRT", re.S))
    crash.click("cse")
    expect(crash.code.locator(".ih-removed").first).to_be_visible()
    expect(reader.output("again = ")).to_contain_text("fussy-asinh")
