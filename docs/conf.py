"""Settings for Sphinx: make docs"""

project = "Cutline"
extensions = ["myst_parser"]
myst_heading_anchors = 4
html_theme = "furo"
html_title = "Cutline"
html_show_copyright = False
