"""What the tables hold, and that names stay text in each format."""

import csv
import re
import shutil
import subprocess

import pytest

from lmvcat.data.folds import Condition
from orchestrator.report import write_report
from orchestrator.report.quoted import SHAPES
from orchestrator.report.tables.fitting import fit, wrapped
from orchestrator.report.tables.latex import escape
from orchestrator.report.tables.table import Cell, Column, Row, Table
from tests.orchestrator.report.support import (
    HALF,
    ODD_NAME,
    ODD_NAMES,
    MadeUp,
    noisy,
    oddly_named,
    read_table,
    table_text,
)
from tests.support import reference_file

NOTHING_MISSING = Condition(0.0, 0.0, 0.7)


def report(study):
    return write_report(study.results(), figures=False)


def column(page, table, label, title):
    return {row[label]: row[title] for row in read_table(page, table)}


def catalogue_study(folder):
    study = MadeUp(folder)
    for name, shape in SHAPES.items():
        study.dataset(name, name, *shape)
        for condition in (HALF, NOTHING_MISSING):
            study.config([0.1, 0.2], dataset=name, condition=condition)
        study.config([0.1, 0.1], "no_cformer", dataset=name)
    return study


@pytest.fixture(scope="module")
def catalogue_page(tmp_path_factory):
    return report(catalogue_study(tmp_path_factory.mktemp("catalogue")))


@pytest.fixture(scope="module")
def odd_page(tmp_path_factory):
    return report(oddly_named(tmp_path_factory.mktemp("odd")))


def test_methods_show_mean_and_sample_deviation_with_the_best_in_bold(tmp_path):
    study = MadeUp(tmp_path)
    study.method("dm2l", "DM2L")
    study.config([0.3, 0.4, 0.5])
    study.config([0.5, 0.52, 0.54], method="dm2l")
    page = report(study)
    assert column(page, "methods", "Method", "toy AP") == {
        "LMVCAT": "0.400 (0.100)",
        "DM2L": "0.520 (0.020)",
    }
    assert set(re.findall(r"\\textbf\{(.*?)\}", table_text(page, "methods", "tex"))) == {
        "0.520 (0.020)"
    }
    assert "| DM2L | **0.520 (0.020)** |" in table_text(page, "methods")
    assert "overlapping" in table_text(page, "methods")


def test_a_mean_over_fewer_folds_is_marked_and_never_bold(tmp_path):
    study = MadeUp(tmp_path)
    study.config([0.3, 0.4, 0.5])
    study.config([0.9, "diverged", None], "lucky")
    study.config(["failed"] * 3, "broken")
    page = report(study)
    assert column(page, "ablations", "Variant", "toy AP") == {
        "Full model": "0.400 (0.100)",
        "lucky": "0.900 [n=1]",
        "broken": "",
    }
    assert "textbf" not in table_text(page, "ablations", "tex")
    assert column(page, "differences", "Method or variant", "Difference in AP") == {
        "lucky": "'+0.6000 [n=1]",  # no plain number, so it is guarded like a formula
        "broken": "",
    }


def test_differences_carry_the_interval_and_both_p_values(tmp_path):
    study = MadeUp(tmp_path)
    study.config([0.5, 0.5, 0.5])
    study.config([0.51, 0.52, 0.53], "ablated")
    study.config([0.2, 0.21, 0.19], method="prior")
    ablated, prior = (list(row.values())[-5:] for row in read_table(report(study), "differences"))
    assert ablated == [
        "+0.0200",
        "[-0.0118, +0.0518]",
        "0.114",
        "0.114",
        "interval too wide",
    ]
    assert prior == ["-0.3000", "[-0.3318, -0.2682]", "<0.001", "0.001", "lower"]


def test_published_figures_are_quoted_and_never_bold(catalogue_page):
    rows = read_table(catalogue_page, "methods-ap")
    ours = [(row["Views missing"], row["corel5k"]) for row in rows if "LMVCAT (q" in row["Method"]]
    assert ours == [("0%", "0.521"), ("50%", "0.382 (0.004)")]
    ladder = column(catalogue_page, "ablations-ap", "Variant", "espgame")
    assert ladder["V+A (quoted)"] == "0.286"
    assert column(catalogue_page, "ablations-ap", "Variant", "pascal07")["V+A (quoted)"] == ""
    assert "textbf" not in table_text(catalogue_page, "methods-ap", "tex")
    assert "not comparable" not in table_text(catalogue_page, "methods-ap")


def test_a_successors_figure_has_its_source_and_says_if_it_is_second_hand(catalogue_page):
    corel5k = column(catalogue_page, "methods-ap", "Method", "corel5k")
    assert corel5k["DICNet [TDLSR] (quoted, second-hand)"] == "0.381"
    assert corel5k["SCSD [SCSD] (quoted, second-hand)"] == "0.447"
    assert corel5k["AIMNet [repository] (quoted)"] == "0.402"
    assert "7:1:2 split" in table_text(catalogue_page, "methods-auc")
    assert "SCSD" not in table_text(catalogue_page, "methods-auc")  # which gives only AP


def test_a_successors_name_says_where_it_is_not_its_authors_method(tmp_path):
    study = MadeUp(tmp_path)
    for method, preset in {
        "lmvcat": "compact",
        "scsd": "compact",
        "sip": "paper",
        "mtd": "paper",
    }.items():
        study.config([0.4], method=method, params={"preset": preset})
    page = report(study)
    names = [row["Method"] for row in read_table(page, "methods")]
    assert names == ["LMVCAT (compact)", "scsd (compact, inductive)", "sip (deterministic)", "mtd"]
    notes = re.findall(r"is marked (\w+)", table_text(page, "methods"))
    assert notes == ["compact", "inductive", "deterministic"]


def test_exactly_the_miscopied_figures_are_marked(catalogue_page):
    marked = {
        (metric, row["Views missing"], dataset, row["Method"].split()[0])
        for metric in ("ap", "one-minus-rl", "auc")
        for row in read_table(catalogue_page, f"methods-{metric}")
        for dataset in SHAPES
        if row[dataset].endswith("[sic]")
    }
    others = ["lrMMC", "MVL-IV", "MvEL", "iMSF", "C2AE", "GLOCAL", "iMvWL", "NAIML"]
    assert marked == {("one-minus-rl", "50%", "mirflickr", method) for method in others} | {
        (metric, "0%", "iaprtc12", "NAIML") for metric in ("one-minus-rl", "auc")
    }
    assert "miscopied" in table_text(catalogue_page, "methods-auc")


def test_quoted_figures_are_those_of_the_paper(catalogue_page):
    lines = reference_file("papers/lmvcat.txt").read_text(encoding="utf-8").splitlines()
    printed = [re.findall(r"\.\d{3}", line) for line in lines if "\t" in line]

    def quoted(table, dataset, views_missing):
        rows = read_table(catalogue_page, table)
        cells = [
            row[dataset]
            for row in rows
            if row["Views missing"] == views_missing
            and "quoted" in str(row)
            and "] (quoted" not in str(row)
        ]
        return re.findall(r"\.\d{3}", " ".join(cells))

    metrics = ("ap", "one-minus-rl", "auc")
    ours = [quoted(f"methods-{m}", d, "50%") for m in metrics for d in SHAPES]
    ours += [quoted(f"methods-{m}", d, "0%") for d in SHAPES for m in metrics]
    ladder = [quoted(f"ablations-{m}", d, "50%") for d in ("corel5k", "espgame") for m in metrics]
    assert [*ours, *map(list, zip(*ladder, strict=True))] == list(filter(None, printed))


@pytest.mark.parametrize(
    ("catalogue", "condition"),
    [(None, HALF), ("digit_scenes", HALF), ("corel5k", Condition(0.5, 0.5, 0.6))],
)
def test_nothing_is_quoted_for_other_data_or_conditions(tmp_path, catalogue, condition):
    study = MadeUp(tmp_path)
    study.dataset("corel5k", catalogue, *SHAPES["corel5k"])
    study.config([0.4], dataset="corel5k", condition=condition)
    assert "quoted" not in report(study).read_text(encoding="utf-8").lower()


def test_a_catalogue_file_of_another_size_is_called_not_comparable(tmp_path):
    study = MadeUp(tmp_path)
    study.dataset("corel5k", "corel5k", rows=500)
    study.config([0.4], dataset="corel5k")
    assert "not comparable" in table_text(report(study), "methods")


def test_each_search_shows_its_budget_and_a_validation_score(tmp_path):
    study = MadeUp(tmp_path)
    study.search([{"alpha": 0.1}] * 5, [0.3, 0.6, "pruned", "diverged", None], budget=40)
    study.search([{"rank": 0.1}], [0.2], method="dm2l", budget=7)
    titles = [f"Candidates {title}" for title in ("Budget", "Complete", "Pruned", "Failed")]
    rows = read_table(report(study), "searches")
    assert [[row[title] for title in (*titles, "Best validation AP")] for row in rows] == [
        ["40", "2", "1", "1", "0.600"],
        ["7", "1", "0", "0", "0.200"],
    ]


def test_the_pareto_table_leaves_out_dominated_candidates(tmp_path):
    study = MadeUp(tmp_path)
    ratios = [(0.1, 0.1), (0.5, 0.1), (0.3, 0.1), (0.2, 0.6)]
    points = [{"view_missing": v, "label_missing": m, "alpha": 0.12345} for v, m in ratios]
    study.search(points, [0.5, 0.45, 0.44, 0.3])
    assert [list(row.values())[-5:] for row in read_table(report(study), "pareto-front")] == [
        ["10%", "10%", "0.500", "0", "alpha 0.123"],
        ["50%", "10%", "0.450", "1", "alpha 0.123"],
        ["20%", "60%", "0.300", "3", "alpha 0.123"],
    ]


def test_grids_whose_names_look_alike_get_their_own_files(tmp_path):
    study = MadeUp(tmp_path)
    study.grid("a/b", {"gamma": [1, 2]}, lambda gamma: [gamma / 10])
    study.grid("A B", {"gamma": [3]}, lambda gamma: [gamma / 10])
    page = report(study)
    assert column(page, "sensitivity-a-b", "gamma", "Validation AP") == {"1": "0.100", "2": "0.200"}
    assert column(page, "sensitivity-a-b-2", "gamma", "Validation AP") == {"3": "0.300"}


def test_two_methods_with_one_title_can_be_told_apart(tmp_path):
    study = MadeUp(tmp_path)
    study.method("mine:Model", "LMVCAT")
    study.config([0.4])
    study.config([0.3], method="mine:Model")
    names = [row["Method"] for row in read_table(report(study), "methods")]
    assert names == ["LMVCAT (lmvcat)", "LMVCAT (mine:Model)"]


def test_no_csv_cell_runs_as_a_formula(odd_page):
    for path in odd_page.parent.rglob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        has_no_dataset = path.stem in ("overall", "settings")
        assert has_no_dataset or any(cell.startswith("'=1+1") for cell in cells), path
        assert not any(cell.startswith(("=", "@")) for cell in cells), path
    assert ODD_NAME in column(odd_page, "ablations", "Variant", "Views missing")


def test_names_stay_text_in_markdown(odd_page):
    text = table_text(odd_page, "ablations")
    assert r"| V+A (w/o mask) 50% &lt;b&gt;\_é |" in text
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {5}


def test_names_stay_text_in_html(odd_page):
    text = odd_page.read_text(encoding="utf-8")
    assert "<td>V+A (w/o mask) 50% &lt;b&gt;_é</td>" in text
    assert not any(tag in text for tag in ("<script>x", "<i>", "<b>_"))


def test_latex_escapes():
    assert escape(ODD_NAME) == r"V+A (w/o mask) 50\% \textless{}b\textgreater{}\_\'{e}"
    assert escape("a--b β 视") == r"a-{}-b $\beta$ {[U+89C6]}"


def compiled(page):
    """The log and the text of tables/all.tex."""
    for program in ("pdflatex", "pdftotext"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    run = {"cwd": page.parent / "tables", "capture_output": True, "text": True, "errors": "replace"}
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], **run)
    assert done.returncode == 0, done.stdout
    return done.stdout, subprocess.run(["pdftotext", "all.pdf", "-"], **run).stdout


@pytest.mark.slow
def test_latex_with_odd_names_compiles_and_shows_them(odd_page):
    _, text = compiled(odd_page)
    for part in ("V+A (w/o mask) 50% <b>", "=1+1", r"$\frac{a}$ #&", "[x] *a* --", ODD_NAMES[5]):
        assert part in text


@pytest.mark.slow
def test_wide_and_long_tables_fit_the_page(tmp_path):
    study = catalogue_study(tmp_path)
    printable = "".join(map(chr, range(33, 0x180)))
    for start in range(0, len(printable), 7):
        study.config(noisy(0.1, 2, start), printable[start : start + 7], dataset="corel5k")
    log, text = compiled(report(study))
    assert "continued" in text
    assert "Overfull" not in log
    assert "too large" not in log


def test_words_stay_whole_and_a_data_sets_columns_stay_together():
    columns = [Column("Variant", numeric=False), *(Column(f"Disentangling{n}") for n in range(3))]
    columns += [Column(metric, name) for name in ("emotions", "birds") for metric in "ABC"]
    columns += [Column("D", "Mirflickr25k")]
    cells = [Cell("w/o Hydroxyphenylacetylglycine"), *[Cell("x")] * 3, *[Cell("0.500 (0.010)")] * 7]
    parts = fit(Table("t", "T", "", columns, [Row({}, cells)]), columns=1).parts
    assert len(parts) > 1
    groups = [lines for part in parts for lines in part.groups.values()]
    assert groups == [["emotions"], ["birds"], ["Mirflickr25k"]]
    assert {len(lines) for part in parts for lines in part.headings} == {1}
    assert parts[0].blocks[0][0][0][1] == ["w/o", "Hydroxyphenylacetylglycine"]
    taxon = "f__Lactobacillaceae;g__Lacticaseibacillus"
    assert wrapped(taxon, 12) == ["f__Lactobacillaceae;", "g__Lacticaseibacillus"]
