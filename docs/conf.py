"""Settings for Sphinx: make docs"""

import runpy
from pathlib import Path

reference = runpy.run_path(str(Path(__file__).with_name("make_reference.py")))
reference["PAGE"].write_text(reference["page"](), "utf-8")

project = "Cutline"
extensions = ["myst_parser"]
myst_heading_anchors = 4
html_theme = "furo"
html_title = "Cutline"
html_show_copyright = False
