"""The page in headless Chromium."""

import shutil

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
    assert names == ["full", *ODD_NAMES]
    assert tab.locator("script").count() == 0

    widths = tab.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(page.parent.glob("figures/*.png"))) == 9
    assert min(widths) > 0
    for link in tab.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))"):
        assert tab.locator(link).count() if link[0] == "#" else (page.parent / link).is_file()

    tab.set_viewport_size({"width": 400, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400
