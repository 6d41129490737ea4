"""The paper's section and appendix, the keys that shape them, and mathematics in names."""

import re
import shutil
import subprocess
from itertools import product
from xml.etree import ElementTree

import pytest

from lmvcat import InputError
from lmvcat.data.folds import Condition
from lmvcat.settings import validate
from orchestrator.report import findings, floats, write_report
from orchestrator.report.checks import check_settings
from orchestrator.report.citing import references
from orchestrator.report.joining import joined
from orchestrator.study.report_keys import ReportSpec
from tests.orchestrator.report.support import (
    MadeUp,
    noisy,
    oddly_named,
    paper_study,
    read_table,
    table_text,
)

NAMES = {"no_masks": {"tex": r"w/o $\mathcal{L}_\text{mask}$ & 5%"}, "dm2l": r"$\beta$ λ₁"}


def floats_in(page, name):
    """In order, whether it holds them or inputs them."""
    found = re.findall(
        r"(?:label\{tab:|tables/|figures/)([\w-]+(?:\.\d+)?)", page.with_name(name).read_text()
    )
    return list(dict.fromkeys(found))


def test_the_section_has_few_floats_at_one_condition_and_cites_each(tmp_path, undrawn):
    page = write_report(paper_study(tmp_path, at={"view_missing": "20%"}).written())
    section, shown = page.with_name("section.tex").read_text(), floats_in(page, "section.tex")
    assert shown == ["main", "mean-scores", "overall", "ablations-ap", "score-by-view-missing"]
    assert set(re.findall(r"\\ref\{\w+:([\w-]+)\}", section)) == set(shown)
    assert "blend has the highest test AP" in section
    assert r"20\% views missing" in section
    assert not any(text in section for text in ("40\\%", "clearpage"))
    every = {path.stem for path in page.parent.glob("*/*.csv")}
    left_out = ("methods", "radar", "forest", "score-by-training", "other", "learning", "view-w")
    every = {name for name in every if not name.startswith(left_out)}
    elsewhere = {"main-elsewhere", "ablations-ap-elsewhere"}
    assert set(floats_in(page, "appendix.tex")) == every - set(shown) | elsewhere
    assert [row["Views missing"] for row in read_table(page, "main")][:14:7] == ["20%", "40%"]


def test_a_study_chooses_the_sections_floats(tmp_path, unsaved, caplog):
    chosen = ["sensitivity", "tables/sensitivity-g", "main", "radar"]
    study = MadeUp(tmp_path, report={"section": chosen})
    study.config([0.4])
    study.grid("g", {"a": [1, 2], "b": [1, 2]}, lambda a, b: [a / 10])
    page = write_report(study.results())
    inputs = re.findall(r"reportfolder (\S+)\.tex", page.with_name("section.tex").read_text())
    assert inputs == ["figures/sensitivity-g", "tables/sensitivity-g", "tables/main", "protocol"]
    assert r"\begin{figure}" in (page.parent / "figures/sensitivity-g.tex").read_text()
    assert "this study gives no radar" in caplog.text


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"section": ["mian"]}, "no table or figure is called 'mian'. Did you mean 'main'"),
        ({"section": "figures/main"}, "no table or figure"),
        ({"at": {"view_missing": 0.3}}, r"no such condition. Choose from \(40% views missing"),
    ],
)
def test_what_the_study_cannot_show_is_refused(tmp_path, report, message):
    with pytest.raises(InputError, match=message):
        check_settings(paper_study(tmp_path, **report).results())


def test_every_float_can_be_named(tmp_path, undrawn):
    results = joined(oddly_named(tmp_path).written())
    parts = [part for kind in floats.KINDS for part in floats.make(results, kind).values()]
    made = [item for part in parts for item in part]
    assert len(made) > 15
    assert [item.name for item in made if not floats.is_known(item.name)] == []


def test_only_a_tex_name_is_set_as_mathematics(tmp_path):
    results = paper_study(tmp_path, names=NAMES).results()
    page, source = write_report(results, figures=False), NAMES["no_masks"]["tex"]
    latex = table_text(page, "overall", "tex")
    assert r"w/o $\mathcal{L}_\mathrm{mask}$ \& 5\%" in latex
    assert r"{\char36}\textbackslash{}beta{\char36} $\lambda$$_1$" in latex
    assert read_table(page, "overall")[-1]["Method or variant"] == source
    assert any(source in sentence for sentence in findings(results))
    text = page.read_text(encoding="utf-8")
    assert r'<td>w/o <img alt="$\mathcal{L}_\text{mask}$"' in text
    assert r"<td>$\beta$ λ₁</td>" in text


@pytest.mark.parametrize(
    ("tex", "message"),
    [
        (r"$\input{a}$", "mathtext cannot set"),
        (r"$\text{\input a}$", "cannot hold"),
        (r"$a & b$", "cannot hold"),
        (r"\lambda", "between two dollar signs"),
        (r"$a$ $", "between two dollar signs"),
    ],
)
def test_a_formula_that_could_not_be_set_everywhere_is_refused(tex, message):
    with pytest.raises(InputError, match=message):
        validate(ReportSpec, {"names": {"alpha": {"tex": tex}}})


def compiled(folder, body, packages="", bibtex=False, style="[twocolumn]{article}"):
    """The log and the text of a paper."""
    if not all(map(shutil.which, ("pdflatex", "bibtex", "pdftotext", "pdftohtml"))):
        pytest.skip("needs pdflatex, bibtex and poppler")
    symbols = "" if "acmart" in style else ",amssymb"
    (folder / "paper.tex").write_text(
        rf"\documentclass{style}\usepackage{{booktabs,graphicx{symbols}{packages}}}"
        rf"\begin{{document}}{body}\end{{document}}"
    )
    run = {"cwd": folder, "capture_output": True, "text": True, "errors": "replace"}
    latex = ["pdflatex", "-interaction=nonstopmode", "paper"]
    for command in [latex, *[["bibtex", "paper"], latex] * bibtex, latex]:
        done = subprocess.run(command, **run)
        assert done.returncode == 0, done.stdout
        assert "Warning--" not in done.stdout
    subprocess.run(["pdftohtml", "-xml", "-i", "-zoom", "1", "paper.pdf"], **run)
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], **run).stdout
    return done.stdout, " ".join(text.split())


@pytest.mark.slow
def test_the_section_takes_four_pages_and_all_of_it_suits_hyperref(tmp_path):
    write_report(paper_study(tmp_path).written())
    log, _ = compiled(tmp_path, r"\input{made-up/report/section.tex}")
    pages = ElementTree.parse(tmp_path / "paper.xml")
    assert len(list(pages.iter("page"))) <= 4
    assert min(float(font.get("size")) for font in pages.iter("fontspec")) >= 7
    assert not re.findall(r"Overfull.*|Reference .* undefined", log)
    names = ("experiments", "figures/forest-baselines", "figures/forest-baselines.2")
    section = "".join(rf"\input{{made-up/report/{name}.tex}}" for name in names)
    log, text = compiled(tmp_path, section, ",hyperref")
    assert not re.findall(r"duplicate|multiply|Reference .* undefined|too large", log)
    assert re.search(r"Figure \d+, continued", text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("packages", "style", "citation"),
    [("", "plain", r"LMVCAT \[\d+\]"), (",natbib", "plainnat", r"LMVCAT \[Liu et al., 2023")],
)
def test_every_reference_works_with_and_without_natbib(tmp_path, packages, style, citation):
    study = MadeUp(tmp_path, report={"names": NAMES})
    study.config(noisy(0.4))
    study.config(noisy(0.3), "no_masks")
    write_report(study.results(), figures=False)
    (tmp_path / "all.bib").write_text("".join(references().values()))
    body = rf"\input{{made-up/report/section.tex}}\nocite{{*}}\bibliographystyle{{{style}}}"
    _, text = compiled(tmp_path, body + r"\bibliography{all}", packages, bibtex=True)
    assert re.search(citation, text)
    assert "Luis von Ahn and Laura Dabbish" in text


@pytest.mark.slow
@pytest.mark.parametrize(("name", "option"), [("IEEEtran", "conference"), ("acmart", "sigconf")])
def test_the_pages_archive_compiles_in_publishers_classes(tmp_path, name, option):
    if not shutil.which("kpsewhich") or subprocess.call(["kpsewhich", f"{name}.cls"]):
        pytest.skip("needs texlive-publishers")
    study = MadeUp(tmp_path)
    for dataset, ratio in product(("emotions", "birds"), (0.1, 0.5)):
        at = {"dataset": dataset, "condition": Condition(ratio, 0.5)}
        study.config(noisy(0.5), **at)
        study.config(noisy(0.4), "no_masks", overrides={"mask_views": False}, **at)
        study.config(noisy(0.45), method="dm2l", **at)
    shutil.unpack_archive(write_report(study.results()).with_name("latex.zip"), tmp_path)
    body = r"\title{T}\author{A}\maketitle\input{report/experiments.tex}"
    log, text = compiled(tmp_path, body, style=f"[{option}]{{{name}}}")
    assert not re.findall(r"Overfull .hbox.*|Reference .* undefined", log)
    assert "has the highest test AP" in text
