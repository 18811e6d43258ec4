import re

from playwright.sync_api import expect

from course import have
from readers import Shown


def walk(reader):
    expect(reader.output("least_seconds = ")).to_contain_text("at least 249 ms")
    expect(reader.output("def bytes_on_paper")).to_contain_text(re.compile(r"data +66 GiB"))
    expect(reader.output("def sent_on_paper")).to_contain_text("tensor sends 56 GiB")
    collectives = reader.output('runs["tensor"].collectives')
    if not have("cuda"):
        expect(collectives).to_contain_text("make lab EXTRAS=cuda")
        return
    for shown in ("sends 56 GiB", 'h @ w["up"]', 'wide @ w["down"]', "all-reduce", "32 times"):
        expect(collectives).to_contain_text(shown)
    expect(reader.output("estimates = ")).to_contain_text("exposed communication")

    table = reader.output("table = ")
    expect(table).to_contain_text("The fastest that fits is plan=tensor, rows=4096")
    if reader.is_live:
        table.get_by_role("button", name="plan=tensor, rows=4096", exact=True).click()
        opened = Shown(table.locator(".ih-opened .ipyhlo"))
        opened.tab("Collectives")
        expect(opened.panel).to_contain_text(re.compile(r"all-reduce.*bf16\[4096,4096\]", re.S))
    expect(reader.output("largest = ")).to_contain_text("fits")
