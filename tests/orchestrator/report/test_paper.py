"""The tables, figures and paragraph that go into a paper, and the `report` key."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import lmvcat
from lmvcat import InputError
from lmvcat.contract.wording import wording_of
from lmvcat.data.folds import Condition
from lmvcat.data.npz import save_dataset
from lmvcat.methods.registry import REGISTERED, find_method
from orchestrator.records.formats import Cost, Dimension, MethodEntry
from orchestrator.report import findings, write_report
from orchestrator.report.checks import check_settings
from orchestrator.report.citing import reference_of
from tests.orchestrator.in_process import run
from tests.orchestrator.report.support import (
    ODD_NAMES,
    MadeUp,
    noisy,
    random_search,
    read_table,
    table_text,
)
from tests.support import learnable_data

METHODS = ["dm2l", "naiml", "c2ae", "dicnet", "aimnet", "sip", "scsd", "prior", "A" * 100]


def report(study):
    return write_report(study.results(), figures=False)


def three_methods(folder, **settings):
    study = MadeUp(folder, report=settings)
    for method, mean in {"lmvcat": 0.5, "b": 0.4, "c": 0.3}.items():
        study.config([mean - 0.01, mean, mean + 0.01], method=method)
    return study


def test_the_main_table_has_metrics_down_methods_across_and_a_mean_rank(tmp_path):
    study = three_methods(tmp_path)
    for key in study.plan.configs[2].keys:
        study.records[key].test["auc"] = 0.9
    page = report(study)
    rows = {row["Metric"]: list(row.values())[-3:] for row in read_table(page, "main")}
    assert list(rows) == ["AP", "1-HL", "1-RL", "AUC", "1-OE", "1-Cov", "Mean rank"]
    assert rows["AP"] == ["0.400 (0.010)", "0.300 (0.010)", "0.500 (0.010)"]
    assert rows["Mean rank"] == ["2.17", "2.67", "1.17"]  # 13, 16 and 7, over six metrics
    assert "| AUC | 0.400 (0.010) | **0.900 (0.000)** | <u>0.500 (0.010)</u> |" in table_text(
        page, "main"
    )
    assert "threshold of 0.5" in table_text(page, "main", "tex")


def test_settings_choose_the_metrics_and_the_names(tmp_path):
    names = {"lmvcat": "Ours", "toy": "Toy & Co", "bb": "B"}
    study = three_methods(tmp_path, metrics=["macro_f1", "ap"], names=names)
    rows = read_table(report(study), "main")
    assert [row["Metric"] for row in rows] == ["Macro F1", "AP", "Mean rank"]
    assert (rows[0]["Data set"], rows[0]["Ours"]) == ("Toy & Co", "0.500 (0.010)")
    assert findings(study.results())[0].startswith(
        "Ours has the highest test AP of 3 methods on Toy & Co: 0.500"
    )
    (warning,) = check_settings(study.results())
    assert "nothing called 'bb'" in warning


def test_the_ablation_table_ticks_the_parts_that_are_on(tmp_path):
    study, built_in = MadeUp(tmp_path), find_method("lmvcat").ablations
    full = {"cformer_layers": 1, "beta": 0.1, "alpha": 10, "gamma": 2, "width": 8, "extra": True}
    variants = {name: built_in[name] for name in ("no_cformer", "vformer_only", "no_graph_loss")}
    for name, given in ({"full": {}, **variants, "mine": {"extra": False, "width": 4}}).items():
        study.config([0.4], name, overrides=given, params=full | given)
    rows = read_table(report(study), "ablations")
    ticked = {row["Variant"]: [k for k, v in row.items() if v == "✓"] for row in rows}
    assert ticked == {
        "Full model": ["CFormer", "Class loss", "Graph loss", "Adaptive fusion", "Extra"],
        "w/o CFormer": ["Graph loss", "Adaptive fusion", "Extra"],
        "VFormer only": ["Extra"],
        "w/o graph loss": ["CFormer", "Class loss", "Adaptive fusion", "Extra"],
        "mine": ["CFormer", "Class loss", "Graph loss", "Adaptive fusion"],
    }


def test_every_built_in_ablation_has_a_name_and_every_published_method_a_reference():
    for method in map(find_method, REGISTERED):
        assert wording_of(method).ablations.keys() == method.ablations.keys()
    entries = [MethodEntry.model_construct(name=name) for name in REGISTERED]
    uncited = {entry.name for entry in entries if not reference_of(entry)}
    assert uncited == {"prior", "kernel_ridge", "logistic", "auto"}


def test_a_users_method_names_its_ablations_and_parts(new_lab):
    lab = new_lab(method="worded:Worded", ablations=["flat"], folds=1)
    (lab.folder / "worded.py").write_text(
        "import lmvcat, toy_method\n"
        "class Worded(toy_method.Toy):\n"
        "    ablations = {'flat': {'depth': 0}}\n"
        "    wording = lmvcat.Wording(ablations={'flat': 'w/o layers'}, parts={'depth': 'Layers'})"
    )
    rows = read_table(write_report(run(lab)[0], figures=False), "ablations")
    assert [(r["Variant"], r["Layers"]) for r in rows] == [("Full model", "✓"), ("w/o layers", "")]


def test_cost_and_the_chosen_parameters(tmp_path):
    study = MadeUp(tmp_path)
    for dataset, alpha in {"a": 0.123456, "b": 20}.items():
        search = random_search(study, 4, dataset=dataset)
        won = {"search": search, "winner": 0, "point": {"alpha": alpha}}
        config = study.config([0.4] * 2, dataset=dataset, **won)
    for key, seconds in zip(config.keys, (10, 20), strict=True):
        costs = {"training_seconds": seconds, "prediction_seconds": seconds / 100}
        vars(study.records[key]).update(costs, parameters=1234567, peak_memory_mb=2000)
        sizes = {"trainable_parameters": 1000, "flops_per_row": 2400}
        study.records[key].cost = Cost(is_network=True, peak_memory_mb=50 * seconds, **sizes)
    study.records["a0f0"].peak_memory_mb = 3000  # of a process that may have run anything before
    page = report(study)
    older, newer = (list(row.values())[-6:] for row in read_table(page, "cost"))
    assert older == ["", "", "", "360", "", ""]
    assert newer == ["1,234,567", "1,000", "2,400", "15.0", "0.150", "1,000"]
    assert "Device: cpu" in table_text(page, "cost")
    assert list(read_table(page, "parameters")[0].values())[-3:] == ["alpha", "0.123", "20"]
    assert "Do not report" in page.read_text(encoding="utf-8")
    assert "Do not report" not in table_text(page, "searches", "tex")


def test_the_paragraph_states_the_protocol_and_cites_what_was_used(tmp_path):
    study = MadeUp(tmp_path)
    study.dataset("corel5k", "corel5k")
    search = random_search(study, 12, dataset="corel5k")
    study.config(noisy(0.4), dataset="corel5k", search=search)
    study.config(noisy(0.3), dataset="corel5k", method="dm2l", params={"rank": 3})
    folder = report(study).parent
    text, bib = ((folder / name).read_text() for name in ("protocol.tex", "references.bib"))
    for fact in ("5 random splits", r"70\% of the rows", r"15\% for validation", "12 candidates"):
        assert fact in text
    assert "No search was run for dm2l" in text
    assert r"correction~\cite{holm} over 1 comparison" in text
    cited = re.findall(r"\\cite\{(.*?)\}", text)
    assert cited == re.findall(r"@\w+\{(.*),", bib)
    assert cited == ["corel5k", "lmvcat", "dm2l", "optuna", "tpe", "nadeau-bengio", "holm"]
    assert "12 candidates (at least 8 drawn at random and the rest from the tree" in text
    assert "author = {Nadeau, Claude and Bengio, Yoshua}" in bib


def test_the_paragraph_states_the_gaps_that_the_data_had_already(new_lab):
    lab, data = new_lab(method="prior"), learnable_data(rows=100)
    views, labels = [view.copy() for view in data.views], data.labels.astype(float)
    views[0][:30], labels[:10, 0] = float("nan"), float("nan")
    save_dataset(lmvcat.Dataset(views, labels), lab.folder / "data.npz")
    page = write_report(run(lab)[0], figures=False)
    text = page.with_name("protocol.tex").read_text()
    assert r"data lacks 10\% of its views and 2\% of its labels" in text


QUOTED = "Dataset;Method;Metric;Mean;Std;Source;view_missing\n"


def quoting(folder, lines):
    (folder / "quoted.csv").write_text(QUOTED + lines, encoding="utf-8-sig")
    return three_methods(folder, quoted=str(folder / "quoted.csv"))


def test_quoted_rows_are_marked_and_neither_ranked_nor_tested(tmp_path):
    study = quoting(tmp_path, "TOY;Best;AP;0,95;0,01;Doe 2020;50%\ntoy;Best;ap;0,1;;Doe 2020;0,3\n")
    page, name = report(study), "Best [Doe 2020] (quoted)"
    main = {row["Metric"]: row for row in read_table(page, "main")}
    assert (main["AP"][name], main["Mean rank"][name]) == ("0.950 (0.010)", "")
    assert main["Mean rank"]["LMVCAT"] == "1.00"
    assert "**0.950" not in table_text(page, "main")
    assert read_table(page, "methods")[-1]["Method"] == name
    assert "Best" not in table_text(page, "differences")
    assert "for line 3" in check_settings(study.results())[0]

    quoting(tmp_path, "toy;Best;ap;0,7;;Doe 2020;\n")
    assert read_table(report(study), "main")[0][name] == "0.700"
    (tmp_path / "quoted.csv").unlink()  # the study has a copy
    assert read_table(report(study), "main")[0][name] == "0.700"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("toy;A;ap;38.2;;S;0.5", "line 2: Its mean is '38.2'"),
        ("toy;A;HL;0.1;;S;0.5", "Unknown metric 'HL'"),
        ("toy;A;ap;0.1;;;0.5", "Fill in its source"),
        ("toy;A;ap;0.1;;S;0.5\ntoy;A;AP;0.2;;S;0.5", "line 3: An earlier line"),
        ("toy;A;ap;0.1;;S;", "several conditions. Give its view_missing"),
    ],
)
def test_a_doubtful_quoted_row_is_refused(tmp_path, lines, message):
    study = quoting(tmp_path, lines)
    study.config([0.5], condition=Condition(0.1, 0.5, 0.7))
    with pytest.raises(InputError, match=message):
        report(study)


def large_study(folder, **settings):
    study = MadeUp(folder, report=settings | {"names": {"d1": ODD_NAMES[2], "c2ae": ODD_NAMES[6]}})
    for dataset in ("d0", "d1", "d2", "A data set with a rather long name"):
        search = random_search(study, 8, dataset=dataset)
        tuned = {"dataset": dataset, "search": search, "point": {"alpha": 0.123, "beta": 1e-05}}
        study.config(noisy(0.4, seed=dataset), **tuned)
        for number, method in enumerate(METHODS):
            study.config(noisy(0.4 - number / 200, seed=dataset), method=method, dataset=dataset)
        for name, overrides in find_method("lmvcat").ablations.items():
            study.config(noisy(0.39, seed=name), name, overrides=overrides, **tuned)
    return study


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "layouts"), [(None, ["twocolumn", ""]), (1, [""])])
def test_four_data_sets_and_ten_methods_go_into_an_article_as_they_are(tmp_path, columns, layouts):
    if not all(map(shutil.which, ("pdflatex", "pdftohtml"))):
        pytest.skip("needs pdflatex and pdftohtml")
    folder = write_report(large_study(tmp_path, columns=columns).results()).parent
    tables = [path for path in folder.glob("tables/*.tex") if path.stem != "all"]
    for layout in layouts:
        everything = layout or columns  # figures are drawn for one layout
        inputs = ["made-up/report/experiments"] * bool(everything)
        inputs += [path.relative_to(tmp_path) for path in tables]
        body = "".join(rf"\input{{{name}}}\clearpage" for name in inputs)
        (tmp_path / "paper.tex").write_text(
            rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx,amssymb}}"
            rf"\begin{{document}}{body}\end{{document}}"
        )
        run = {"cwd": tmp_path, "capture_output": True, "text": True, "errors": "replace"}
        done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], **run)
        assert done.returncode == 0, done.stdout
        assert not re.findall(r"Overfull.*|.*too large.*", done.stdout)
        subprocess.run(["pdftohtml", "-xml", "-i", "-zoom", "1", "paper.pdf"], **run)
        sizes = ElementTree.parse(tmp_path / "paper.xml").iter("fontspec")
        assert min(float(font.get("size")) for font in sizes) >= 7


def test_the_protocol_tells_all_that_decides_fairness(tmp_path):
    study = MadeUp(tmp_path)
    search = study.search([{"alpha": 0.5}] * 4, [0.4] * 4)
    study.plan.searches[0].space["alpha"] = Dimension(low=0.01, high=10.0, log=True)
    study.method("small", "Small")
    study.plan.methods[-1].name = "lmvcat"
    written = {"preset": "paper", "width": 64, "alpha": 10}
    for condition in (Condition(0.5, 0.5), Condition(0.3, 0.5)):
        at = {"condition": condition}
        study.config(noisy(0.4), search=search, winner=0, point={"alpha": 0.5}, **at)
        study.config(noisy(0.3), method="small", base=written, params=written, **at)
        study.config(noisy(0.3), method="dm2l", base={"rank": 3}, **at)
        study.config([None], method="blend", members=[("small", "full"), ("dm2l", "full")], **at)
    vars(study.plan.datasets[0]).update(stratify=True, n_groups=12, warning="It is shuffled.")
    assert "toy: It is shuffled." in findings(study.results())
    page = report(study)
    text = page.with_name("protocol.tex").read_text().replace("\\%", "%")
    facts = [
        "15% for validation and the rest for testing, and with 30% or 50% views missing",
        "stratified by label. The rows form 12 groups",
        "4 candidates, all drawn at random",
        "runs at 50% views missing, 50% labels missing, 70% training rows, and its winner also",
        "blend is an ensemble of Small (modified) and dm2l",
    ]
    assert [fact for fact in facts if fact not in text] == []
    assert not any(words in text for words in ("Parzen", "width", "alpha"))
    assert [list(row.values()) for row in read_table(page, "settings")] == [
        ["LMVCAT", "alpha", "0.01 to 10, log scale", ""],
        ["Small (modified)", "width", "64", "512"],
        ["dm2l", "rank", "3", ""],
    ]
    assert read_table(page, "searches")[0]["Sampler"] == "random starts only"
    assert [row["Views missing"] for row in read_table(page, "parameters")] == ["50%"]
