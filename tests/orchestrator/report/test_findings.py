"""Every claim of the findings, checked against the CSV files of made-up studies."""

import csv
import random
import re
from itertools import product
from statistics import fmean

import pytest

from lmvcat.data.folds import Condition
from orchestrator.records.ensembles import predictions_stamp
from orchestrator.records.importance import FeatureEntry, Importance, ViewEntry, write_importance
from orchestrator.report import findings, floats, write_report
from orchestrator.report.joining import joined
from orchestrator.report.section import Section
from orchestrator.report.sentences import main_findings
from tests.orchestrator.report.support import MadeUp, noisy

SETTINGS = list(product(("birds", "songs"), (0.1, 0.5)))
NAME = r"LMVCAT|Rival[A-C]|cut\d"
SCORE = r"\d\.\d{3,}"


def random_study(folder, rng):
    """Rivals and ablations that ran only somewhere, lack folds, or tie."""
    study, level = MadeUp(folder), {setting: rng.uniform(0.2, 0.8) for setting in SETTINGS}
    rows = [("lmvcat", "full"), *((f"Rival{c}", "full") for c in "ABC"[: rng.randint(0, 3)])]
    rows += [("lmvcat", f"cut{n}") for n in range(rng.randint(0, 2))]
    unfinished = rng.choice([0, 0, 0.1, 0.3])
    for number, (method, variant) in enumerate(rows):
        only = rng.choice([None, None, "birds", 0.1, 0.5]) if number else None
        gain, spread = rng.choice([0, 0, 0.03, -0.03, 0.0002]), rng.choice([0, 0.002, 0.03])
        for setting in (setting for setting in SETTINGS if only in (None, *setting)):
            scores = [level[setting] + gain + rng.gauss(0, spread) for _ in range(3)]
            scores = [
                rng.choice([None, "failed"]) if rng.random() < unfinished else s for s in scores
            ]
            study.config(scores, variant, method, setting[0], Condition(setting[1], 0.5))
    return study.results()


def rows_of(frame):
    for row in csv.DictReader(frame.to_csv().splitlines()):
        name = row["method"] if row["variant"] == "full" else row["variant"]
        yield name.replace("lmvcat", "LMVCAT"), (row["dataset"], float(row["view_missing"])), row


def mean_over(values):
    datasets = {dataset for dataset, _ in values}
    return fmean(fmean(v for (d, _), v in values.items() if d == dataset) for dataset in datasets)


def settings_in(text):
    """Those that a sentence names."""
    places = re.findall(r"(birds|songs)?(?:, )?(?:(\d0)% views missing)?", text)
    places = [(name, int(ratio) / 100 if ratio else "") for name, ratio in places if name or ratio]
    return {s for s in SETTINGS if not places or any({*p} - {""} <= {*s} for p in places)}


def check_standing(text, complete):
    settings = settings_in(text)
    scores = {
        name: round(mean_over({s: means[s] for s in settings}), 3)
        for name, means in complete.items()
        if settings <= means.keys()
    }
    methods = {name: score for name, score in scores.items() if "cut" not in name}
    best, *lower = sorted(set(methods.values()), reverse=True)
    if "reaches" in text:
        assert methods == {"LMVCAT": float(re.search(SCORE, text)[0])}
        return "alone"
    who, _, rest = text.partition(" the highest ")
    assert set(re.findall(NAME, who)) == {name for name in methods if methods[name] == best}
    assert f"of {len(methods)} methods" in rest
    assert ("Ablations aside" in who) == (max(scores.values()) > best)
    numbers, rank = [best], 1 + sum(score > methods["LMVCAT"] for score in methods.values())
    if lower:
        numbers.append(best - lower[0])
        above = rest.partition(" above ")[2].partition(". ")[0]
        assert set(re.findall(NAME, above)) == {n for n in methods if methods[n] == lower[0]}
        if methods["LMVCAT"] < lower[0]:
            assert f"LMVCAT ranks {rank}" in rest
            numbers.append(methods["LMVCAT"])
    assert re.findall(SCORE, text) == [f"{number:.3f}" for number in numbers]
    return "tie" if "share" in who else "all" if len(settings) == 4 else "some"


def check_differences(text, complete, folds):
    """A difference over complete rows follows from summary.csv, and any other from results.csv."""
    side = None
    for said, name, size, rest in re.findall(
        rf"(higher|lower|the same) for|({NAME})”? \(([-+]?{SCORE})((?:[^()]|\([^()]*\))*)\)", text
    ):
        if said:
            side = said
            continue
        gaps = {}
        for setting in settings_in(rest):
            if "as few as" in rest:
                theirs, ours = folds[name][setting], folds["LMVCAT"][setting]
                gaps[setting] = fmean(theirs[k] - ours[k] for k in theirs.keys() & ours.keys())
            else:
                gaps[setting] = complete[name][setting] - complete["LMVCAT"][setting]
        gap = round(mean_over(gaps), 9)
        assert float(size) == pytest.approx(gap, abs=0.51 * 10 ** -len(size.partition(".")[2]))
        assert side == ("higher" if gap > 0 else "lower" if gap < 0 else "the same")
        p = re.search(rf"p [=<] ({SCORE})", rest)
        assert (f"significantly {side}" in text) == bool(p and float(p[1]) < 0.05)
        yield name


def test_every_claim_follows_from_the_csv_files_and_stands_in_the_section(tmp_path):
    kinds = set()
    for seed in range(60):
        results = random_study(tmp_path, random.Random(seed))
        complete, folds, compared = {}, {}, set()
        for name, setting, row in rows_of(results.summary):
            if row["n"] == row["folds"]:
                complete.setdefault(name, {})[setting] = float(row["ap.mean"])
        for name, setting, row in rows_of(results.trials):
            if row["test.ap"]:
                folds.setdefault(name, {}).setdefault(setting, {})[row["fold"]] = float(
                    row["test.ap"]
                )
        shown = joined(results)
        tables = [table for part in floats.make(shown, "tables").values() for table in part]
        section = Section(shown, tables, []).files()["section.tex"]
        for text, table in main_findings(shown):
            if table == "overall":
                compared |= set(check_differences(text, complete, folds))
            elif "over only" in text:
                (setting,) = settings_in(text)
                scores = folds["LMVCAT"][setting].values()
                assert f"{fmean(scores):.3f} over only {len(scores)} of 3" in text
            else:
                kinds.add(check_standing(text, complete))
            cells = " ".join(
                c.text for t in tables if t.name == table for r in t.rows for c in r.cells
            )
            assert set(re.findall(SCORE, text)) <= set(re.findall(SCORE, cells))
            assert re.search(rf"tables/{table}.tex|label{{tab:{table}}}", section)
        ours = folds.pop("LMVCAT", {})
        paired = {n for n, f in folds.items() if any(f[s].keys() & ours.get(s, {}) for s in f)}
        assert compared == paired
    assert kinds == {"alone", "tie", "all", "some"}


def test_a_rival_on_the_easy_settings_alone_is_not_called_the_highest(tmp_path):
    study = MadeUp(tmp_path)
    for dataset, ours, ridge, dm2l in (("birds", 0.20, 0.26, 0.25), ("songs", 0.70, 0.71, None)):
        for method, mean in {"lmvcat": ours, "ridge": ridge, "dm2l": dm2l}.items():
            if mean:
                study.config([mean - 0.001, mean, mean + 0.001], method=method, dataset=dataset)
    first, second, *_ = findings(study.results())
    assert first.startswith("ridge has the highest test AP of 2 methods on average over all 2")
    assert "ridge has the highest test AP of 3 methods on birds: 0.260, which is 0.010" in second


def test_a_hidden_method_that_is_higher_limits_the_claim(tmp_path):
    study = MadeUp(tmp_path, report={"hide": "best"})
    for method, mean in {"lmvcat": 0.5, "weak": 0.4, "best": 0.6}.items():
        study.config(noisy(mean), method=method)
    assert "highest test AP of the methods shown" in findings(study.results())[0]


def test_a_cohort_has_its_accuracy_and_what_explain_found(tmp_path):
    study = MadeUp(tmp_path, report={"metrics": ["ap", "accuracy"]})
    config = study.config([0.5, 0.6, 0.7])
    for key in config.keys:
        study.records[key].test["accuracy"] = 0.55
    results = study.written()
    views = [ViewEntry(rows=[9], together=[0.7], without=[s], alone=[0.5]) for s in (0.7, 0.6, 0.8)]
    features = [FeatureEntry(view=1, name=f"f{n}", rises=[0.02], p=1.0) for n in range(30)]
    features[20].p = 0.002
    trials = {key: predictions_stamp(study.records[key]) for key in config.keys}
    found = Importance(
        trials=trials, metric="ap", views=views, features=features, n_features=30, unmatched=[]
    )
    write_importance(study.store, config, found)
    said = " ".join(findings(results))
    assert "has a test accuracy of 0.550" in said
    assert "the most important view is b: without it, test AP drops by 0.100" in said
    assert "Brier score for f20 of b (by 2.000%, adjusted p = 0.002)." in said
    section = write_report(results, figures=False).with_name("section.tex").read_text()
    assert ("f20 &" in section, "f21 &" in section) == (True, False)


def test_versions_are_named_alike_and_old_winners_ask_for_their_code(tmp_path):
    study = MadeUp(tmp_path)
    study.method("net:Net@v1")
    for number, method in enumerate(study.plan.methods):
        vars(method).update(name="net:Net", version=2 - number, source_digest=f"code{number}")
        search = study.search([{"x": 0.5}], [0.4], method=method.label)
        won = {"search": search, "winner": 0, "point": {"x": 0.5}}
        study.config([0.5 + number / 10] * 3, method=method.label, **won)
    study.plan.main.title = "net:Net"
    assert re.match("Net v1 has the highest .* above Net v2", findings(study.results())[0])
    page = write_report(study.results(), figures=False).read_text(encoding="utf-8")
    assert page.count("# These need the code of v") == page.count("under code/code1") == 1
