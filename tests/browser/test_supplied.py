"""Pasted IR, in a real JupyterLab."""

import pytest
from playwright.sync_api import expect

from programs import IR


@pytest.mark.more
def test_modules_of_one_text_are_picked_and_finished_hlo_has_a_graph(notebook):
    first = "func.func @negated(%x: tensor<2xf32>) -> tensor<2xf32> {\n  %y = stablehlo.negate %x : tensor<2xf32>\n"
    text = f"{first}  return %y : tensor<2xf32>\n}}\n// -----\n{(IR / 'partitioned_two_gathers.hlo').read_text()}"
    opened = notebook(f"%%code_ir\n{text}")
    opened.run_all()
    explorer = opened.explorer()
    expect(explorer.root).to_contain_text("This is the first of 2 modules")
    explorer.root.locator("select[name=module]").select_option("1:pjit_blend")
    expect(explorer.root.locator(".ih-title")).to_have_text("pjit_blend")
    expect(explorer.root).to_contain_text("already partitioned")
    expect(explorer.code).to_contain_text("all-gather")
    explorer.tab("Collectives")
    expect(explorer.panel).to_contain_text("blend.py")
