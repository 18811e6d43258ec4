import re

from playwright.sync_api import expect


def walk(reader):
    expect(reader.output("project.scoreboard()")).to_contain_text(re.compile(r"original +6 "))
    expect(reader.output("explained = ")).to_contain_text("20% of the script's")

    hints = reader.page.locator("details:visible", has_text="A hint")
    expect(hints).to_have_count(3)
    advice = hints.first.get_by_text("There are two causes")
    expect(advice).to_be_hidden()
    hints.first.locator("summary").click()
    expect(advice).to_be_visible()
