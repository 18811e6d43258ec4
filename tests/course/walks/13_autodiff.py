import re

from playwright.sync_api import expect


def walk(reader):
    forwards = reader.explorer("forwards")
    in_order = ["= sin", "= cos", "= mul", "= mul", "= mul", "= mul", "= add_any"]
    expect(forwards.lines(" = ")).to_contain_text(in_order)
    forwards.lines("= cos").hover()
    expect(forwards.source.locator(".ih-lit")).to_contain_text("s = jnp.sin(x)")

    backwards = reader.explorer("backwards")
    in_order = ["= sin", "= cos", "_:f32[] = mul", "1.0:f32", "1.0:f32", "= mul", "= add_any"]
    expect(backwards.lines(" = ")).to_contain_text(in_order)
    expect(backwards.lines(" = ")).to_have_count(len(in_order))
    expect(backwards.code).to_contain_text(re.compile(r"(\w):f32\[\] = cos.*= mul \w \1\W*\d*\s*\w:f32\[\] = add_any"))

    poisoned = reader.explorer("poisoned")
    expect(reader.output("-o poisoned")).to_contain_text(re.compile(r"loss: 4\.44.*\[\[nan, nan\], \[nan", re.S))
    both_lines = re.compile(
        r"mul of 0\.0 and inf.*gaps \* gaps.*Cause.*div of 0\.5 by 0\.0.*jnp\.sqrt\(squares\)", re.S
    )
    if reader.is_live:
        poisoned.tab("NaN")
        poisoned.press("Where does the NaN come from?")
        expect(poisoned.panel).to_contain_text(both_lines)
        poisoned.panel.locator(".ih-python", has_text="gaps * gaps").first.click()
        expect(poisoned.source.locator(".ih-lit")).to_contain_text("gaps * gaps")
    expect(reader.output("found = ")).to_contain_text(both_lines)
    expect(reader.output("found = ")).to_contain_text("double where")
    expect(reader.output("still = ")).to_contain_text(re.compile(r"\[\[nan.*mul of 0\.0 and inf.*jnp\.where", re.S))
    expect(reader.output("cured = ")).to_contain_text(re.compile(r"loss: 4\.44.*first NaN: None"))
    patch = re.compile(r"\+ +distances = jnp\.sqrt\(jnp\.maximum\(squares, .*tiny.*Note.*negative", re.S)
    expect(reader.output("cure = ")).to_contain_text(patch)
    expect(reader.output("watched, position = ")).to_contain_text(
        re.compile(r"Step 16 .*div of 0\.5 by 0\.0.*given \[0\. 0\.\] and returned \[nan nan\] 0\.0", re.S)
    )
