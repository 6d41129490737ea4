"""Which figures are drawn, and what they show."""

import csv

import matplotlib
import pytest

from lmvcat.data.folds import Condition
from lmvcat.methods.registry import REGISTERED
from orchestrator.report import write_report
from orchestrator.report.figures import draw_figures
from orchestrator.report.figures.series import looks_of
from orchestrator.report.joining import joined
from tests.orchestrator.report.support import ODD_NAMES, MadeUp, noisy, oddly_named, random_search


@pytest.fixture
def draw(unrendered):
    """A study -> the name of each of its pictures -> its matplotlib figure, unrendered."""

    def figures(study):
        results = study.written() if study.curves else study.results()
        sections = draw_figures(joined(results)).values()
        return {picture.name: picture.pdf for section in sections for picture in section}

    return figures


def has_line(axes, xs, ys):
    return any(
        list(line.get_xdata()) == pytest.approx(xs, abs=1e-6)
        and list(line.get_ydata()) == pytest.approx(ys, abs=1e-6)
        for line in axes.lines
    )


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout
def test_every_kind_renders_with_odd_names_whatever_the_users_style(tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        page = write_report(oddly_named(tmp_path).written())
        assert matplotlib.rcParams["text.usetex"]
    folder = page.parent / "figures"
    assert {path.stem for path in folder.glob("[!.]*")} == {
        *("score-by-view-missing", "forest-ablations", "forest-baselines", "sensitivity-up"),
        *("search-history", "search-parameters", "parameter-importance", "pareto-front"),
        *("learning-curves", "view-weights"),
    }
    for path in folder.glob("*.png"):
        assert path.read_bytes().startswith(b"\x89PNG")
        assert b"/CIDFontType2" in path.with_suffix(".pdf").read_bytes()
        header, *rows = csv.reader(path.with_suffix(".csv").open(encoding="utf-8", newline=""))
        assert {row[header.index("Data set")] for row in rows} == {"'=1+1"}


@pytest.mark.parametrize("ratio", ["view_missing", "label_missing", "train_ratio"])
def test_scores_are_drawn_against_the_ratio_that_varies(tmp_path, draw, ratio):
    study = MadeUp(tmp_path)
    study.plan.methods[0].title = ODD_NAMES[2]
    study.config([0.2, 0.3, 0.4], condition=Condition(**{ratio: 0.6}))
    study.config([0.5, None, None], condition=Condition(**{ratio: 0.2}))
    ((name, figure),) = draw(study).items()
    axes = figure.axes[0]
    assert name == f"score-by-{ratio.replace('_', '-')}"
    assert has_line(axes, [20, 60], [0.5, 0.3])
    assert has_line(axes, [60, 60], [0.2, 0.4])
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert [list(line.get_xdata()) for line in hollow] == [[20]]
    assert texts(figure.legends[0].texts) == [ODD_NAMES[2]]  # despite its leading underscore


def test_the_forest_shows_the_corrected_interval(tmp_path, draw):
    study = MadeUp(tmp_path)
    study.config([0.5, 0.5, 0.5])
    study.config([0.51, 0.52, 0.53], "ablated")
    study.config([0.4, None, None], "late")
    figure = draw(study)["forest-ablations"]
    assert has_line(figure.axes[0], [-0.011840, 0.051840], [0, 0])
    assert texts(figure.axes[0].get_yticklabels()) == ["ablated", "late (n=1)"]
    assert texts(figure.legends[0].texts) == ["not detected", "not tested"]


def test_many_panels_continue_in_another_figure(tmp_path, draw):
    study = MadeUp(tmp_path)
    for number in range(7):
        study.search([{"alpha": 0.5}] * 10, [0.4, *["pruned"] * 9], dataset=f"data {number}")
    panels = {name: len(figure.axes) for name, figure in draw(study).items()}
    assert panels == {"search-history": 6, "search-history.2": 1}


def test_history_follows_the_best_validation_score(tmp_path, draw):
    study = MadeUp(tmp_path)
    study.search([{"alpha": 0.5, "beta": 0.1}] * 10, [0.3, 0.5, "failed", 0.4, *["pruned"] * 6])
    study.search([{"alpha": 0.5}] * 4, [0.3] * 4, dataset="too short to draw")
    ((name, figure),) = draw(study).items()  # too few candidates for importance
    assert name == "search-history"
    assert has_line(figure.axes[0], [0, 1, 3, 9], [0.3, 0.5, 0.5, 0.5])
    assert figure.axes[0].get_ylabel() == "Validation AP"


def test_importance_finds_the_one_parameter_that_matters(tmp_path, draw):
    study = MadeUp(tmp_path)
    random_search(study, 16)
    axes = draw(study)["parameter-importance"].axes[0]
    assert texts(axes.get_yticklabels()) == ["alpha", "beta"]
    assert axes.patches[0].get_width() > 0.7


def test_the_front_is_ringed_in_the_plane_of_two_ratios(tmp_path, draw):
    study = MadeUp(tmp_path)
    ratios = [(0.1, 0.1), (0.3, 0.1), (0.5, 0.2)]
    study.search([{"label_missing": m, "view_missing": v} for v, m in ratios], [0.5, 0.4, 0.45])
    axes, colour_bar = draw(study)["pareto-front"].axes
    assert has_line(axes, [10, 50], [10, 20])
    assert colour_bar.get_ylabel() == "Validation AP"


def test_a_grid_is_a_curve_a_surface_or_strips(tmp_path, draw):
    study = MadeUp(tmp_path)
    study.grid("curve", {"gamma": [3, 1], "fixed": [0]}, lambda gamma, _: [gamma / 10])
    axes = {"alpha": [1, 2], "beta": [0.01, 0.02, 0.03]}
    study.grid("surface", axes, lambda a, b: [a / 10 + b, None if b == 0.02 else a / 10 + b])
    study.grid("strips", {**axes, "mask": [True, False]}, lambda *_: [0.3])
    figures = draw(study)
    assert has_line(figures["sensitivity-curve"].axes[0], [0, 1], [0.1, 0.3])
    cells = {
        text.get_position(): text.get_text()
        for text in figures["sensitivity-surface"].axes[0].texts
    }
    assert (cells[1, 0], cells[0, 1], cells[0, 2]) == ("0.210", "0.120*", "0.130")
    assert [axes.get_xlabel() for axes in figures["sensitivity-strips"].axes] == [*axes, "mask"]


def test_a_parameter_searched_on_a_log_scale_is_drawn_on_one(tmp_path, draw):
    study = MadeUp(tmp_path)
    random_search(study, 14)
    vars(study.plan.searches[0].space["alpha"]).update(low=1e-4, log=True)
    study.grid("curve", {"alpha": [0.01, 1, 30]}, lambda alpha: [alpha / 100])
    figures = draw(study)
    scales = {axes.get_xlabel(): axes.get_xscale() for axes in figures["search-parameters"].axes}
    assert scales == {"alpha": "log", "beta": "linear"}
    (curve,) = figures["sensitivity-curve"].axes
    assert curve.get_xscale() == "log"
    assert has_line(curve, [0.01, 1, 30], [0.0001, 0.01, 0.3])


def test_bars_stand_apart_and_a_forest_panel_holds_one_setting(tmp_path, draw):
    study = MadeUp(tmp_path, report={"metrics": ["ap"]})
    for ratio in (0.1, 0.5):
        for method in ("lmvcat", "b", "c"):
            study.config([0.2, 0.3, 0.4], method=method, condition=Condition(ratio))
    figures = draw(study)
    xs = [tuple(line.get_xdata()) for line in figures["score-by-view-missing"].axes[0].lines]
    assert len({low for low, high in xs if low == high}) == 6
    titles = [axes.get_title().split()[0] for axes in figures["forest-baselines"].axes]
    assert titles == ["10%", "50%"]


def test_a_folder_with_fewer_measures_skips_what_needs_the_data_and_says_so(tmp_path):
    study = MadeUp(tmp_path)
    study.records[study.config([0.4]).keys[0]].unmeasured = ["t-SNE"]
    page = write_report(study.results())
    assert not list(page.parent.glob("figures/*"))
    assert "were stored with no t-SNE" in page.read_text(encoding="utf-8")


def test_curves_mark_the_epoch_kept_and_weights_name_their_views(tmp_path, draw):
    study = MadeUp(tmp_path)
    study.add_training(study.config(noisy(0.4, 2)))
    figures = draw(study)
    loss, score = figures["learning-curves"].axes
    assert (loss.get_ylabel(), score.get_ylabel()) == ("Training loss", "Validation AP")
    assert has_line(score, [10], [0.375])
    weights = figures["view-weights"].axes[0]
    assert texts(weights.get_yticklabels()) == ["a", "b", "c"]
    assert [bar.get_width() for bar in weights.patches] == pytest.approx([0.5, 0.3, 0.2])


@pytest.mark.parametrize("weights", ["heavy", [0.5], [0.5, None, 0.5]])
def test_unusable_diagnostics_are_left_out(tmp_path, draw, weights):
    study = MadeUp(tmp_path)
    (key,) = study.config([0.4]).keys
    study.records[key].diagnostics = {"view_weights": weights}
    assert draw(study) == {}


def test_score_against_time_averages_data_sets_and_charges_an_ensemble_its_members(tmp_path, draw):
    study = MadeUp(tmp_path)
    methods = {"lmvcat": (0.6, 10), "quick": (0.5, 1), "slow": (0.4, 20), "blend": (0.7, None)}
    for dataset, gain, factor in (("a", 0, 1), ("b", 0.2, 3)):
        for method, (score, seconds) in methods.items():
            members = [] if seconds else [("lmvcat", "full"), ("quick", "full")]
            config = study.config([score + gain] * 2, "full", method, dataset, members=members)
            for key in config.keys:
                study.records[key].device = "cpu" if seconds else ""
                study.records[key].training_seconds = factor * (seconds or 0)
        study.config([0.9, None if gain else 0.9], "full", "unfinished", dataset)
    figure = draw(study)["score-by-training-time"]
    (axes,) = figure.axes
    assert has_line(axes, [20, 2, 40, 22], [0.7, 0.6, 0.5, 0.8])
    assert has_line(axes, [2, 20, 22], [0.6, 0.7, 0.8])  # the front
    assert texts(axes.texts) == ["2", "3", "4", "1"]
    assert texts(figure.legends[0].texts) == ["1. blend", "2. LMVCAT", "3. quick", "4. slow"]


def test_a_figures_csv_has_its_numbers_and_not_where_they_were_moved_to(tmp_path, unsaved):
    study = MadeUp(tmp_path, report={"metrics": ["ap"]})
    for method, ratio in (("lmvcat", 0.1), ("lmvcat", 0.5), ("b", 0.1), ("b", 0.5)):
        study.config([0.2, 0.3, 0.4 + 3 * ratio], method=method, condition=Condition(ratio))
    path = write_report(study.results()).parent / "figures/score-by-view-missing.csv"
    rows = [row for row in csv.DictReader(path.open()) if row["Score"] == "Test AP"]
    assert [(row["Method"], row["Views missing (%)"], row["Mean"]) for row in rows] == [
        (method, *point) for method in ("LMVCAT", "b") for point in (("10", "0.4"), ("50", "0.8"))
    ]


def test_the_curves_show_each_loss_term(tmp_path, draw):
    study = MadeUp(tmp_path)
    (key,) = study.config([0.4]).keys
    terms = {"loss": [3, 2, 2, 2, 2], "bce": [2, *[1.5] * 4], "graph": [1, *[0.5] * 4]}
    study.curves[key] = {name: list(enumerate(values, 1)) for name, values in terms.items()}
    figure = draw(study)["learning-curves"]
    assert all(has_line(figure.axes[0], [1, 2, 3, 4, 5], values) for values in terms.values())
    assert texts(figure.legends[0].texts) == ["total loss", "bce", "graph"]


def test_every_built_in_method_could_have_a_colour_of_its_own(tmp_path):
    study = MadeUp(tmp_path)
    for method in REGISTERED:
        study.config([0.4], method=method)
    assert len({look["color"] for look in looks_of(joined(study.results())).values()}) == len(
        REGISTERED
    )


def test_only_a_tex_name_is_drawn_as_mathematics(tmp_path, draw):
    names = {"a": {"tex": r"w/o $\lambda_1$"}, "b": r"$\lambda_1$", "gamma": {"tex": r"$\gamma$"}}
    study = MadeUp(tmp_path, report={"names": names})
    for variant in ("full", "a", "b"):
        study.config(noisy(0.4, 3, variant), variant)
    study.grid("curve", {"gamma": [1, 2]}, lambda gamma: [gamma / 10])
    figures = draw(study)
    shown = figures["forest-ablations"].axes[0].get_yticklabels()
    assert texts(shown) == [r"w/o $\lambda_1$", r"\$\lambda_1\$"]
    title = figures["sensitivity-curve"].axes[0].xaxis.label
    assert all(text.get_parse_math() for text in (*shown, title))
    assert title.get_text() == r"$\gamma$"


@pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph
@pytest.mark.parametrize(("name", "is_drawn"), [("ქართული", True), ("\U000e0041", False)])
def test_a_name_takes_a_font_that_has_it_or_the_page_asks_for_one(tmp_path, name, is_drawn):
    study = MadeUp(tmp_path)
    study.config(noisy(0.5))
    study.config(noisy(0.4), name)
    page = write_report(study.results())
    assert ("fonts-noto-core" in page.read_text(encoding="utf-8")) != is_drawn
    assert (b"DejaVu" in (page.parent / "figures/forest-ablations.pdf").read_bytes()) == is_drawn
