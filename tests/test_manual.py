"""The manual's links lead somewhere, and its Python reference is true."""

import re

import pytest

import lmvcat
from tests.support import ROOT

PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(dead_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `x` key\n[a](#the-x-key) [b](gone.md) [c](page.md#gone)\n")
    assert list(dead_links(page)) == ["gone.md", "page.md#gone"]


def test_the_python_reference_has_every_public_name_and_its_example_runs(
    tmp_path, monkeypatch, capsys
):
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in lmvcat.__all__ if f"`lmvcat.{name}" not in page] == []
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, flags=re.S)[1], {})
    assert float(capsys.readouterr().out) > 0.7
    assert lmvcat.load_model("model").registered_name == "kernel_ridge"
