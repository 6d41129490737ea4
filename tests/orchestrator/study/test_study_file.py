"""What a study file may say, and how its faults are reported."""

import json
import subprocess
import sys

import jsonschema
import pytest

from lmvcat import InputError
from lmvcat.data.folds import Condition
from lmvcat.yaml_text import Document, to_yaml
from orchestrator import cli
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.records.results import count_trials
from orchestrator.study.json_schema import study_schema
from orchestrator.study.loading import load_study
from orchestrator.study.schema import StudyFile
from orchestrator.study.source_text import shipped_studies
from tests.support import ROOT

PLAIN = """name: étude
dataset: digit_scenes
conditions:
  view_missing: 0.5
params:
  learning_rate: 0.001
search:
  sampler: random
ablations: [no_cformer]
baselines: [prior]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        path = tmp_path / "s.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(path, {key.replace("__", "."): v for key, v in overrides.items()})

    return load


def plan(study):
    return expand(study, Keys(study))


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\t# a\tcomment\n") + "\t# the end\n",
        PLAIN.replace("0.5", "50%"),
        PLAIN.replace("0.001", "1e-3"),
        PLAIN.replace("random", "Random").replace("prior", "Prior").replace("no_cf", "No_CF"),
        PLAIN.replace("digit_scenes", "Digit_Scenes"),
        PLAIN.replace("[no_cformer]", "no_cformer"),
        PLAIN + "resources:\ntracking:\n",
        "---\n" + PLAIN + "...\n",
    ],
)
def test_fault_14_the_same_study_however_it_is_saved_or_spelt(load, text):
    plain, other = plan(load(PLAIN)), plan(load(text))
    assert (other.name, other.searches, other.configs) == ("étude", plain.searches, plain.configs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("folds: 2\nfolds: 3", r"s.yaml:3: 'folds' is already set on line 2"),
        ("flods: 2", r"s.yaml:2: flods: unknown key. Did you mean 'folds'"),
        ("Seed: 2", r"s.yaml:2: .*Did you mean 'seed'"),
        ("search:\n  trails: 2", r"s.yaml:3: search.trails: .*'trials'"),
        ("params:\n  epochs: 3\n  alpah: 1", r"s.yaml:4: params.alpah: .*'alpha'"),
        ("params: {epochs: many}", r"s.yaml:2: params.epochs: expected a valid integer"),
        ("params: {alpha: .nan}", r"s.yaml:2: params.alpha: "),
        ("folds: true", r"s.yaml:2: folds: expected a valid integer"),
        ("folds: 0", r"s.yaml:2: folds: .*greater than or equal to 1"),
        ("conditions:\n- {}\n- view_missing: 50", r"s.yaml:4: .*view_missing: .*0.5 or 50%"),
        ("search:\n  space:\n    alpha: {low: 2, high: 1}", r"s.yaml:4: .*from 2 to 1 is empty"),
        ("search: {space: {alpha: {choices: []}}}", r"s.yaml:2: search.space.alpha.choices"),
        ("search: {space: {alpha: [1, 2]}}", r"write \{choices: \[1, 2\]\}"),
        ("search: {space: {alpha: {low: 0, high: 1, log: true}}}", "low above 0"),
        ("search: {space: {alpha: {low: -1, high: 1}}}", r"search.space.alpha: .*equal to 0"),
        ("search: {space: {gama: {choices: [1]}}}", r"Did you mean 'gamma'"),
        ("search: {space: {epochs: {low: 1, high: 2.5}}}", "whole number"),
        ("search: {space: {view_missing: {low: 0, high: 1}}}", "fraction from 0 to below 1"),
        ("search: {sampler: grid}", "a grid needs separate values"),
        ("search: {sampler: tep}", r"expected 'tpe', 'gp', 'random' or 'grid'"),
        ("method: lmvact", r"s.yaml:2: method: .*Did you mean 'lmvcat'"),
        ("method: nowhere:Thing", r"Cannot import 'nowhere'"),
        ("ablations:\n- no_masks\n- no_cfomer", r"s.yaml:4: .*Did you mean 'no_cformer'"),
        ("ablations:\n- a:\n    params: {widht: 8}", r"s.yaml:4: .*Did you mean 'width'"),
        ("ablations:\n- a:\n    parms: {}", r"s.yaml:4: .*Did you mean 'params'"),
        ("ablations: [no_masks, no_masks]", "is taken"),
        ("ablations: [{full: {params: {alpha: 0}}}]", "is taken"),
        ("baselines: [pryor]", r"Did you mean 'prior'"),
        ("sensitivity: {g: {alpha: []}}", "a list of values"),
        ("resources: {gpus: 1.5}", "fraction of one GPU"),
        ("name: ../up", "cannot name a folder"),
        ("name: /tmp/up", "cannot name a folder"),
        ("name: '..'", "cannot name a folder"),
        ("name: mlflow.db", "cannot name a folder"),
        ("params_from: ../other", "cannot name a folder"),
        ("folds:\xa02\nseed: 1", r"s.yaml:\d: .*no-break space on line 2"),
        ("search:\n\ttrials: 2", r"s.yaml:3: .*spaces, not tabs"),
        ("params: !!python/object/apply:os.getcwd []", "not supported"),
        ("params: " + "[" * 500 + "]" * 500, "levels deep"),
        ("#" * 300_000, "over 256 KiB"),
    ],
    ids=lambda value: value[:40],
)
def test_fault_14_a_fault_is_refused_with_its_line_and_fix(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"dataset: digit_scenes\n{text}\n")


def test_a_name_may_hold_joined_emoji_and_no_break_spaces(load):
    name = "\U0001f469\u200d\U0001f52c\xa0study"
    assert load(f"dataset: digit_scenes\nname: {name}").name == name


def test_an_alias_bomb_is_refused(load):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    with pytest.raises(InputError, match="expands to over"):
        load("\n".join(["a0: &a0 x", *levels]))


def test_too_many_trials_are_refused_before_any_data_is_read(load):
    study = load("dataset: absent.mat\nfolds: 1000\nconditions: {view_missing: [0, 0.1]}")
    assert count_trials(plan(study)) == 2000
    with pytest.raises(InputError, match="over 100,000 trials"):
        plan(load("dataset: absent.mat\nsearch: {trials: 60000, folds: 2}"))


def test_a_fault_in_an_override_is_not_blamed_on_the_file(load):
    with pytest.raises(InputError, match=r"^In the override search.trails=.*'trials'"):
        load(PLAIN, search__trails=3)


def test_the_defaults(load):
    study = plan(load("dataset: digit_scenes\nsearch: {}"))
    (config,), (search,) = study.configs, study.searches
    assert (study.name, study.seed, config.folds, config.condition) == (
        "s",
        0,
        5,
        Condition(0, 0, 0.7),
    )
    assert (search.budget, search.folds, search.metric) == (20, 1, "ap")
    assert (search.sampler, search.pruner) == ("tpe", "median")
    assert list(search.space) == ["alpha", "beta", "gamma"]


def test_paths_start_from_the_file_and_overrides_from_the_current_folder(
    load, tmp_path, monkeypatch
):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    text = "dataset: a.mat\nfolds: {file: f.mat}"
    assert load(text).datasets[0].path == str(tmp_path / "a.mat")
    study = load(text, dataset="b.mat", dataset__name="B")
    assert (study.datasets[0].path, study.datasets[0].name) == (str(tmp_path / "here/b.mat"), "B")
    assert study.file.folds.file == str(tmp_path / "f.mat")


def test_overrides_reach_into_lists(load):
    text = PLAIN.replace("\n  view_missing: 0.5", " [{view_missing: 0.1}, {view_missing: 0.2}]")
    overrides = {"conditions__train_ratio": 0.5, "conditions__1__label_missing": "30%"}
    study = load(text, **overrides, ablations__no_cformer__params__alpha=3, search=None)
    conditions = [config.condition for config in plan(study).configs if config.method == "prior"]
    assert conditions == [Condition(0.1, 0, 0.5), Condition(0.2, 0.3, 0.5)]
    assert study.specs[0].ablations[0].overrides["alpha"] == 3
    assert plan(study).searches == []


@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_loads_fits_the_json_schema_and_survives_being_resolved(load, name):
    study = load_study(name, {})
    jsonschema.validate(Document(shipped_studies()[name].read_text("utf-8")).value, study_schema())
    again = load(to_yaml(study.as_mapping()))
    assert (plan(again).searches, plan(again).configs) == (
        plan(study).searches,
        plan(study).configs,
    )


def test_the_published_json_schema_is_current_and_finds_faults():
    published = json.loads((ROOT / "docs/study.schema.json").read_text("utf-8"))
    assert published == study_schema(), "run `make schema`"
    for fault in ({"flods": 2}, {"params": {"alpah": 1}}, {"search": {"trials": 0}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"dataset": "corel5k"} | fault, published)


def test_the_manual_names_every_key():
    manual = (ROOT / "docs/studies.md").read_text("utf-8")
    assert [key for key in StudyFile.model_fields if f"`{key}" not in manual] == []


def test_a_dry_run_counts_the_trials_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--dry-run", "studies/corel5k.yaml", "search.trials=2"])
    output = capsys.readouterr().out
    assert f"{7 * 2 + 7 * 5 * 10 + 3 * 10} trials" in output
    assert "corel5k-cpu.yaml" in output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("arguments", "code"), [(["--help"], 0), (["demo", "params.alpah=1"], 2)])
def test_help_and_refusals_load_nothing_heavy(arguments, code):
    program = (
        "import atexit, sys\n"
        "heavy = {'torch', 'ray', 'mlflow', 'optuna', 'pandas', 'scipy', 'matplotlib'}\n"
        "atexit.register(lambda: print('heavy:', sorted(heavy & set(sys.modules))))\n"
        "from orchestrator.cli import main\n"
        "main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert done.returncode == code
    assert done.stdout.endswith("heavy: []\n")
    assert "Traceback" not in done.stderr
