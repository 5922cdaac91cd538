"""A report in Firefox, and its table in LibreOffice. Each skips where the program is absent."""

import base64
import io
import re
import shutil
import subprocess
from urllib.request import urlopen

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pypdf import PdfReader

import cutline
from tests.reports import sixty_groups
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    log = str(tmp_path / "firefox.log")
    browser = marionette.Marionette(bin=program, headless=True, gecko_log=log)
    browser.start_session()
    yield browser
    browser.cleanup()


def test_in_firefox(firefox, tmp_path):
    truth, scores = gaussian(3000)
    cutline.save_report(cutline.evaluate(truth, scores, 0.2), page := tmp_path / "one.html")
    firefox.navigate(f"{page.as_uri()}#threshold=0.5")
    tiles = firefox.find_elements("tag name", "dd")[:3]
    caught, _, false_alarms = (int(tile.text) for tile in tiles)
    link = firefox.find_element("link text", "Download this rule").get_property("href")
    (tmp_path / "rule.json").write_bytes(urlopen(link).read())
    flags = cutline.load(tmp_path / "rule.json").predict(scores)
    assert (flags.tolist(), flags.sum()) == ((scores >= 0.5).tolist(), caught + false_alarms)

    cutline.save_report(sixty_groups(), page := tmp_path / "many.html")
    firefox.navigate(page.as_uri())
    printed = firefox._send_message("WebDriver:Print", {"page": {"height": 15}}, key="value")
    texts = (each.extract_text() for each in PdfReader(io.BytesIO(base64.b64decode(printed))).pages)
    with_rows = [text for text in texts if re.search(r"shop \d+ 0\.3 200", text)]
    assert len(with_rows) > 1
    assert all(re.search(r"group\s*threshold\s+rows", text) for text in with_rows)

    # No window of Firefox is as narrow as a phone, but a frame can be.
    (phone := tmp_path / "phone.html").write_text('<iframe src="many.html" width="390"></iframe>')
    firefox.navigate(phone.as_uri())
    firefox.switch_to_frame(0)
    width, scrolled, left = firefox.execute_script("""
        const box = document.querySelector(".scroll.long");
        box.scrollLeft = 999;
        const name = box.querySelector("tbody th").getBoundingClientRect();
        return [document.documentElement.scrollWidth, box.scrollLeft, name.left];
    """)
    assert (width <= 390, scrolled > 0, left > 0) == (True, True, True)


def test_a_downloaded_table_in_libreoffice(tmp_path):
    if not (program := shutil.which("soffice")):
        pytest.skip("LibreOffice is not on PATH")
    result = sixty_groups()
    cutline.save_report(result, page := tmp_path / "report.html")
    (link,) = re.findall('href="(data:text/csv[^"]*)"', page.read_text())
    (tmp_path / "table.csv").write_bytes(urlopen(link).read())
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    # Commas, double quotes and UTF-8, as the dialog for opening it offers.
    as_offered = "--infilter=CSV:44,34,76"
    command = [program, profile, "--headless", as_offered, "--convert-to", "xlsx", "table.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    opened = pl.read_excel(tmp_path / "table.xlsx", engine="openpyxl")
    assert_frame_equal(opened, result.to_frame(parts=True), check_dtypes=False, rel_tol=1e-12)
