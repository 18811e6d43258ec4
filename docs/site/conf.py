"""Sphinx's settings for the manual's site, which `make docs` builds."""

import sys
from importlib.metadata import version as version_of
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "ipyhlo"
release = version_of("ipyhlo")
extensions = ["myst_parser", "sphinx.ext.autodoc", "navigation", "api_reference", "api_links"]
include_patterns = ["**.md"]
myst_heading_anchors = 3
highlight_language = "none"
smartquotes = False  # it would turn the -- of a flag into a dash

default_role = "literal"  # docstrings write code in single backticks
maximum_signature_line_length = 88

html_theme = "furo"
html_title = "ipyhlo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # a summary is fetched, which a browser refuses under file://
