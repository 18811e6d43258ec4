import re

from playwright.sync_api import expect


def walk(reader):
    plain = reader.explorer("plain")
    plain.tab("Memory")
    expect(plain.panel).to_contain_text(re.compile(r"The peak is (8[6-9]|9[0-4])"))
    expect(plain.panel).to_contain_text("2 × f32[8,2048,512]")
    expect(plain.panel).to_contain_text(
        re.compile(r'72 MiB[^%]*jnp\.tanh\(h @ w\["up"\]\)\s*saved for the backward pass')
    )
    expect(reader.output("plain.memory()")).to_contain_text(re.compile(r"72 MiB.*saved for the backward pass"))

    saving = reader.explorer("saving")
    expect(reader.output("billion FLOPs")).to_contain_text(re.compile(r"checkpoint +2[78]\.\d MiB"))
    saving.tab("Memory")
    expect(saving.panel).to_contain_text("saved for the backward pass 8 MiB")
    expect(saving.panel).to_contain_text("f32[8,2048,128]")
    expect(saving.panel).not_to_contain_text("f32[8,2048,512]")

    real = reader.explorer("real")
    real.tab("Findings")
    expect(real.panel).to_contain_text("saved_activations")
    cured = re.compile(r"peak memory .* to .*\+.*jax\.lax\.scan\(jax\.checkpoint\(.*Result", re.S)
    if reader.is_live:
        real.press("Try a cure")
        expect(real.panel.locator(".ih-cure")).to_contain_text(cured)
    expect(reader.output("cure = ")).to_contain_text(cured)

    expect(reader.output("keeping = ")).to_contain_text("20.0 MiB falls to 12.0 MiB")

    wasted = reader.explorer("wasted")
    wasted.tab("Findings")
    expect(wasted.panel).to_contain_text(re.compile(r"params\['matrix'\].*is not used.*float32"))
