import re

from playwright.sync_api import expect


def walk(reader):
    fused = reader.explorer("fused")
    expect(fused.selected).to_have_text("fusion")
    expect(fused.code).to_contain_text(re.compile(r"%fused_computation.*tanh\(.*ENTRY.*ROOT .* fusion\("))
    expect(fused.lines("calls=%fused_computation")).to_be_visible()
    fused.tab("Cost")
    expect(fused.panel).to_contain_text("Bytes accessed")
    figures = dict(zip(*(fused.panel.locator(cell).all_inner_texts() for cell in ("th", "td"))))
    assert (figures["Bytes accessed"], figures["Temporaries"]) == ("2 MiB", "0 B")
    expect(reader.output("unfused = ")).to_contain_text("unfused: 10 MiB")

    transposed = reader.explorer("transposed")
    expect(transposed.selected).to_have_text("layout-assignment")
    transposed.tab("Before")
    expect(transposed.lines("{0,1} transpose(")).to_be_visible()
    expect(transposed.lines("copy(")).to_have_count(0)
    transposed.tab("Diff")
    expect(transposed.lines("{1,0} copy(", "added")).to_be_visible()

    draining = reader.explorer("draining")
    draining.tab("Findings")
    expect(draining.panel).to_contain_text("copies a whole f32[100000]")
    expect(reader.output("mended = ")).to_contain_text(
        re.compile(r"Nothing stands out.\s*identical: all elements agree")
    )
