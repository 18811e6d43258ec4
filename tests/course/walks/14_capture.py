from playwright.sync_api import expect

from readers import Shown


def walk(reader):
    slow = reader.output("-o slow")
    for shown in ("6 compiles", "3 compiles", "static value of rate", "f32[32,8] to f32[4,8]", "new function object"):
        expect(slow).to_contain_text(shown)
    if reader.is_live:
        slow.locator(".ih-compile", has_text="f32[4,8]").first.click()
        opened = slow.locator(".ih-opened .ipyhlo")
        expect(opened).to_contain_text("x: f32[4,8]")
        expect(opened.locator(".ih-pass", has_text="fusion").first).to_be_attached()
        Shown(opened).tab("Blame")
        expect(opened.get_by_role("tab", name="NaN")).to_have_count(0)
    expect(reader.output("for record in slow")).to_contain_text("It is a new function object")
    expect(reader.output("-o fast")).to_contain_text("2 compiles took")
    expect(reader.output("as again")).to_contain_text("0 compiles")
    expect(reader.output("ipyhlo.no_compiles()")).to_contain_text("f32[32,8] to f32[4,8]")
