"""Draw the pages' pictures: python docs/make_images.py. It needs Chromium."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from run_examples import EXAMPLES, with_outputs

HERE = Path(__file__).resolve().parent

with TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
    with_outputs((HERE / "tutorial.md").read_text("utf-8"))
    shutil.copy("curves.png", HERE / "images")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 1010})
    page.goto(Path("report.html").resolve().as_uri())
    page.screenshot(path=HERE / "images/report.png")
    shutil.copytree(EXAMPLES, "examples")
    with_outputs((HERE / "detection.md").read_text("utf-8"))
    page.goto(Path("detections.html").resolve().as_uri())
    page.screenshot(path=HERE / "images/detections.png")
    with_outputs((HERE / "alarms.md").read_text("utf-8"))
    page.goto(Path("alarms.html").resolve().as_uri())
    page.screenshot(path=HERE / "images/alarms.png")
