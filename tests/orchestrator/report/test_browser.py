"""The page in headless Chromium."""

import re
import shutil
import subprocess
from base64 import b64decode

import pytest

from lmvcat.data.folds import Condition
from orchestrator.report import findings, write_report
from tests.orchestrator.report.support import ODD_NAME, ODD_NAMES, noisy, oddly_named, paper_study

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
    assert tab.locator("script").count() == 1  # the page's, and none from a name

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

    table = tab.locator("#table-ablations")
    for is_descending in (False, True):
        table.get_by_role("button", name="AP").click()
        scores = table.locator("td:nth-child(2)").all_inner_texts()
        means = [float(score.split()[0]) for score in scores]
        assert means == sorted(means, reverse=is_descending)

    def brightness(style):
        colour = tab.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    tab.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")
    tab.set_viewport_size({"width": 360, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    figure = tab.locator("#figure-forest-ablations img")
    assert figure.evaluate("image => getComputedStyle(image).filter") == "none"
    figure.click()
    assert figure.bounding_box()["width"] > 700
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def is_uncovered(locator):
    """Whether it is what the window shows at both its ends."""
    return locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect(), y = box.top + box.height / 2;
            const ends = [box.left + 2, box.right - 2];
            return ends.every(x => element.contains(document.elementFromPoint(x, y)));
        }"""
    )


def test_the_main_table_can_be_read_on_a_desk_on_a_phone_and_on_paper(tmp_path, tab):
    study = paper_study(tmp_path)
    for number in range(10):  # too many for any window
        study.config(
            noisy(0.1, 3),
            method=f"other{number}",
            dataset="emotions",
            condition=Condition(0.2, 0.5),
        )
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(write_report(study.results(), figures=False).as_uri())
    box, headers = tab.locator("#table-main .scroll"), tab.locator("#table-main thead th")
    assert tab.locator("#findings li").first.inner_text().startswith("blend has the highest")
    box.evaluate("box => box.scrollIntoView()")
    assert all(is_uncovered(headers.filter(has_text=name)) for name in ("blend", "LMVCAT"))
    assert not is_uncovered(headers.last)

    tab.set_viewport_size({"width": 390, "height": 800})
    box.evaluate("box => { box.scrollIntoView(); box.scrollTo(1e5, 1e5); }")
    last_row = tab.locator("#table-main tr").last.locator("td")
    place = tab.locator("#table-main .place span").last
    assert all(map(is_uncovered, (headers.last, last_row.first, last_row.last, place)))
    assert "Scroll sideways" in tab.locator("#table-main .more").inner_text()
    box.evaluate("box => box.scrollTo(1e5, 150)")
    assert is_uncovered(tab.locator("#table-main .place span").first)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390

    tab.locator("#table-main").get_by_role("button", name=re.compile(r"Show all \d+ rows")).click()
    assert box.evaluate("box => box.scrollHeight - box.clientHeight") <= 1

    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    tab.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True)
    first_row = next(line for line in text.splitlines() if re.match(r"\s*AP\s+0\.", line))
    assert len(re.findall(r"(?<!\()0\.\d{3}", first_row)) == 18
