"""Writing the report's folder: from any store, once, and with nothing stale left in it."""

import html
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lmvcat.errors import LmvcatError
from lmvcat.yaml_text import Document
from orchestrator.records.results import Results
from orchestrator.report import write_report
from tests.orchestrator.report.support import MadeUp, noisy


def small_study(folder):
    study = MadeUp(folder)
    study.config(noisy(0.4))
    study.config(noisy(0.3), "ablated")
    return study


def contents(page):
    files = filter(lambda path: path.is_file(), page.parent.rglob("*"))
    return {path.relative_to(page.parent).as_posix(): path.read_bytes() for path in files}


def test_a_study_with_no_record_has_a_report(tmp_path):
    study = MadeUp(tmp_path)
    search = study.search([{"alpha": 0.1}], [None], budget=4)
    for variant in ("full", "ablated"):
        study.config([None] * 3, variant, search=search, keys=[])
    study.grid("gamma", {"gamma": [1, 2]}, lambda _: [None])
    page = write_report(study.written())
    assert page == tmp_path / "made-up" / "report" / "index.html"
    assert "unfinished, with 0 of 12 trials recorded" in page.read_text(encoding="utf-8")
    files = contents(page)
    assert [len(files[name].splitlines()) for name in ("results.csv", "summary.csv")] == [1, 3]
    assert not any(name.startswith("figures/") for name in files)


def test_the_order_of_records_changes_no_byte(tmp_path):
    one, other = small_study(tmp_path / "one"), small_study(tmp_path / "other")
    other.records = dict(reversed(other.records.items()))
    first, second = (contents(write_report(study.results())) for study in (one, other))
    assert first == second
    assert {"summary.csv", "tables/differences.tex", "figures/forest-ablations.pdf"} <= set(first)


def test_a_current_report_imports_neither_pandas_nor_matplotlib(tmp_path, undrawn):
    write_report(small_study(tmp_path).written())
    script = f"""
import pathlib, sys
from orchestrator.report import findings, write_report
from orchestrator.records.results import Results
from orchestrator.records.store import Store
results = Results.load(Store(pathlib.Path({str(tmp_path)!r}), "made-up"))
write_report(results), write_report(results, figures=False), findings(results)
print(sorted({{"pandas", "matplotlib", "jinja2", "optuna"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    "name", ["index.html", "summary.csv", "tables/methods.tex", ".manifest.json"]
)
def test_a_cut_or_lost_file_is_written_again(tmp_path, name):
    results = small_study(tmp_path).results()
    page = write_report(results, figures=False)
    whole, path = contents(page), page.parent / name
    path.write_bytes(whole[name][:20])
    assert contents(write_report(results, figures=False)) == whole
    path.unlink()
    assert contents(write_report(results, figures=False)) == whole


def test_a_new_record_reaches_the_report(tmp_path):
    study = small_study(tmp_path)
    last = study.records.pop("a1f4")
    assert (
        b"[n=4]" in contents(write_report(study.results(), figures=False))["tables/ablations.csv"]
    )
    study.records[last.key] = last
    assert (
        b"n=" not in contents(write_report(study.results(), figures=False))["tables/ablations.csv"]
    )


def test_figures_can_be_put_off_and_stale_files_go(tmp_path, undrawn):
    study = small_study(tmp_path)
    page = write_report(study.results(), figures=False)
    assert "not drawn yet" in page.read_text(encoding="utf-8")
    assert "figures/forest-ablations.png" in contents(write_report(study.results()))
    assert "figures/forest-ablations.png" in contents(write_report(study.results(), figures=False))
    (page.parent / "notes.txt").write_text("mine")
    study.plan.configs.pop()
    files = contents(write_report(study.results(), figures=False))
    assert not [name for name in files if "ablations" in name or "differences" in name]
    assert files["notes.txt"] == b"mine"


def test_reports_can_be_written_at_once_beside_a_driver(tmp_path):
    store = small_study(tmp_path).written().store
    with store.lock(), ThreadPoolExecutor(4) as pool:
        pages = set(pool.map(lambda _: write_report(Results.load(store), figures=False), range(4)))
    alone = write_report(small_study(tmp_path / "alone").written(), figures=False)
    assert contents(pages.pop()) == contents(alone)


def test_an_unusable_folder_gives_a_message(tmp_path):
    results = small_study(tmp_path).written()
    (results.store.folder / "report").write_text("in the way")
    with pytest.raises(LmvcatError, match="Cannot write the report"):
        write_report(results)


def test_the_page_holds_the_winner_failures_and_provenance(tmp_path):
    study = MadeUp(tmp_path)
    point = {"alpha": 1.2345678901234e-05}
    search = study.search([{"alpha": 0.5}, point], ["diverged", 0.5])
    tuned = {"search": search, "winner": 1, "point": point, "base": {"epochs": 3, "alpha": 1}}
    full = study.config([0.4, 0.5], **tuned)
    study.config([0.4, 0.5], "duplicate", keys=full.keys, **tuned)
    text = write_report(study.results(), figures=False).read_text(encoding="utf-8")
    (pasted,) = re.findall(r"</h3>\s*<pre>(.*?)</pre>", text, re.DOTALL)
    assert Document(html.unescape(pasted)).value == {
        "method": "lmvcat",
        "params": {"epochs": 3, **point},
    }
    assert "ValueError: &lt;i&gt;no&lt;/i&gt;" in text
    # Four runs of six minutes: the duplicate shares its two with full.
    facts = ("0.400, summed over 4 training runs", "d1" * 16, "commit abc1234", "torch 2.13.0")
    assert [fact for fact in (*facts, "cpu (4 runs)", "Folds overlap") if fact not in text] == []
