"""The code that the page on training loops shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs/training-loops.md").read_text("utf-8")


def recipe(word):
    blocks = re.findall(r"^```py\w*\n(.*?)^```", PAGE, re.S | re.M)
    return next(code for code in blocks if word in code)
