"""The page in headless Chromium."""

import re
import shutil
from base64 import b64decode

import pytest

from orchestrator.report import findings, write_report
from tests.orchestrator.report.support import ODD_NAME, ODD_NAMES, oddly_named

pytestmark = pytest.mark.slow

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        yield browser.new_page()
        browser.close()


def test_the_page_stands_alone_and_shows_names_as_text(tmp_path, tab):
    results = oddly_named(tmp_path).written()
    page = write_report(results)
    alone = shutil.copy(page, tmp_path / "alone.html")
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(alone.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert complaints == []
    assert tab.title().startswith(ODD_NAME)
    assert tab.locator("h2").first.inner_text() == "Findings"
    assert tab.locator("#findings li").all_inner_texts() == findings(results)
    names = tab.locator("#table-ablations td:first-child").all_inner_texts()
    assert names == ["Full model", *ODD_NAMES]
    assert tab.locator("script").count() == 0

    widths = tab.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(page.parent.glob("figures/*.png"))) == 10
    assert min(widths) > 0
    files = {path.name: path for path in page.parent.rglob("*.*")}
    links = "links => links.map(a => [a.getAttribute('href'), a.download])"
    for link, name in tab.eval_on_selector_all("a", links):
        if link[0] == "#":
            assert tab.locator(link).count()
        else:
            content = b64decode(link.partition(";base64,")[2])
            assert content in [path.read_bytes() for path in page.parent.rglob(name)]
    for text in ("LaTeX", "PDF", "summary.csv"):
        with tab.expect_download() as download:
            tab.get_by_role("link", name=text).first.click()
        saved = download.value
        assert saved.path().read_bytes() == files[saved.suggested_filename].read_bytes()
    assert "threshold of 0.5" in tab.locator("#findings").inner_text()

    def brightness(style):
        colour = tab.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    tab.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")
    tab.set_viewport_size({"width": 360, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
