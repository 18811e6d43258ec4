import re

from playwright.sync_api import expect


def walk(reader):
    expect(reader.output("waiting_folder = ")).to_contain_text(re.compile(r"device is idle for.*5 calls", re.S))
    expect(reader.output("busy_folder = ")).to_contain_text("10 calls")
    expect(reader.output('profile.by("line")')).to_contain_text("return x @ w")
    expect(reader.output("by_module = ")).to_contain_text("3 × layer")
    expect(reader.output("by_phase = ")).to_contain_text(re.compile(r"backward.*head", re.S))

    recorded = reader.explorer("recorded")
    expect(recorded.panel).to_contain_text("It takes")
    recorded.panel.locator('.ih-frame[data-id$="3 × layer"]').click()
    lines = recorded.panel.locator(".ih-leads")
    expect(lines).to_contain_text("jnp.tanh")
    expect(lines).not_to_contain_text("log_softmax")
    longest = recorded.panel.locator(".ih-tracks .ih-at")
    name = longest.text_content()
    longest.click()
    expect(recorded.code.locator(".ih-selected")).to_contain_text(f"%{name}")

    change = reader.output("change = ")
    compared = (change if reader.is_live else change.frame_locator("iframe")).locator(".ipyhlo .ih-panel")
    expect(compared).to_contain_text(re.compile(r"Time \(measured\).*FLOPs.*Module", re.S))
