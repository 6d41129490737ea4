"""A real study with `lmvcat-sweep ui` open beside it, and what a user then does in MLflow."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import numpy as np
import psutil
import pytest
from mlflow import MlflowClient
from playwright.sync_api import TimeoutError as PageTimeout
from playwright.sync_api import expect, sync_playwright

from lmvcat import InputError
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.tracking.ui import serve_ui
from orchestrator.tracking.uris import default_uri
from tests.orchestrator.tracking.servers import started
from tests.orchestrator.tracking.support import ODD_NAMES, runs_of, study_in, wait_for
from tests.support import BIN

pytestmark = pytest.mark.slow

ODD = ODD_NAMES[0]
STUDY = f"""
name: watched
dataset: digit_scenes
conditions: {{view_missing: 0.5}}
folds: 2
params: {{width: 16, embedding_width: 16, feedforward_width: 16, vformer_layers: 1, epochs: 2}}
search:
  folds: 2
  sampler: grid
  pruner: none
  space: {{clip_norm: {{choices: [null, 9.064889012345678e-05]}}}}
ablations: ["{ODD}": {{params: {{alpha: 0}}}}]
baselines: [held: {{method: "held:Held"}}]
resources: {{max_concurrent: 1}}
"""
HELD = """
import os, time
from lmvcat.methods.prior import Prior

class Held(Prior):
    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        for epoch in range(1, 1000):
            on_epoch(epoch, {"loss": 1 / epoch})
            if os.path.exists(os.environ["RELEASE"]):
                break
            time.sleep(1)
        return super().fit(train)
"""
PREDICT = """
import sys, mlflow, numpy as np, lmvcat
test = lmvcat.make_fold(lmvcat.load_dataset("digit_scenes"), view_missing=0.5).test
views = [np.where(test.view_mask[:, [i]], view, np.nan) for i, view in enumerate(test.views)]
np.save(sys.argv[2], mlflow.pyfunc.load_model(sys.argv[1]).predict(views))
"""
IS_WHOLE = """shown => {
    const text = document.createRange()
    text.selectNodeContents(shown)
    const cell = shown.closest(".ag-cell")
    return text.getBoundingClientRect().right < cell.getBoundingClientRect().right
}"""
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


@pytest.fixture(scope="module")
def watched(tmp_path_factory, browser):
    """Runs the study while the UI's server is asked for its runs again and again."""
    folder = tmp_path_factory.mktemp("watched")
    out, release = folder / "runs", folder / "release"
    (folder / "study.yaml").write_text(STUDY, encoding="utf-8")
    (folder / "held.py").write_text(HELD)
    study_in(out, "earlier").finish().sync()
    sweep, environment = BIN / "lmvcat-sweep", os.environ | {"RELEASE": str(release)}
    with started(sweep, "study.yaml", cwd=folder, env=environment, **PIPED) as driver:

        def running_trials(uri):
            assert driver.poll() is None, driver.stdout.read()
            found = runs_of(uri, "watched", "tags.method = 'held' AND metrics.`curve.loss` < 1")
            return [run for run in found if run.info.status == "RUNNING"]

        wait_for(lambda: running_trials(default_uri(out)), seconds=900)
        with started(sweep, "ui", "watched", cwd=folder, **PIPED) as ui:
            link = next(line.strip() for line in ui.stdout if line.startswith("http"))
            base, token = re.match(r"(.*)/\?token=(\w+)#", link).groups()
            url = base.replace("://", f"://anyone:{token}@")
            (live,) = running_trials(url)
            curve = MlflowClient(url).get_metric_history(live.info.run_id, "curve.loss")
            shown = [progress_in(page := new_page(browser, link), "running")]
            release.touch()
            wait_for(lambda: runs_of(url, "watched") and driver.poll() is not None, seconds=900)
            shown.append(progress_in(page, "complete"))
            page.close()
            yield SimpleNamespace(
                exit_code=driver.returncode,
                printed=driver.stdout.read(),
                results=Results.load(Store(out, "watched")),
                ui=ui,
                link=link,
                url=url,
                base=base,
                token=token,
                progress=shown,
                live=live,
                live_curve=curve,
            )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=180_000)
        with playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER) as browser:
            yield browser


def new_page(browser, link="about:blank"):
    page = browser.new_page(viewport={"width": 1800, "height": 1000})
    page.set_default_timeout(180_000)
    page.goto(link)
    return page


@pytest.fixture
def page(browser):
    with new_page(browser) as page:
        yield page


def progress_in(page, state):
    top = page.locator(".ag-pinned-left-cols-container [row-index='0']").get_by_role("link")
    expect(top).to_contain_text(state)
    return top.inner_text().strip()


def test_a_driver_shows_curves_while_a_trial_runs(watched):
    assert "val.ap" not in watched.live.data.metrics
    steps = sorted(point.step for point in watched.live_curve)
    assert steps[:2] == [1, 2]
    assert MlflowClient(watched.url).get_run(watched.live.info.run_id).info.status == "FINISHED"


def test_fault_07_an_open_ui_disturbs_nothing(watched):
    assert watched.exit_code == 0, watched.printed
    assert "lmvcat-sweep sync" not in " ".join(watched.printed.split())
    runs = runs_of(watched.url, "watched")
    keys = sorted(run.data.tags["trial_key"] for run in runs if "trial_key" in run.data.tags)
    assert keys == sorted(trial.key for trial, _ in watched.results.recorded)
    assert {run.info.status for run in runs} == {"FINISHED"}
    versions = {(run.data.tags.get("method"), run.data.tags.get("version")) for run in runs}
    assert versions == {("lmvcat", "v1"), ("held", None), (None, None)}
    (report,) = runs_of(watched.url, "watched", "tags.kind = 'report'")
    address = f"{watched.base}/get-artifact?path=report/index.html&run_uuid={report.info.run_id}"
    with urlopen(Request(address, headers={"Authorization": f"Bearer {watched.token}"})) as shown:
        assert shown.read() == (watched.results.store.folder / "report/index.html").read_bytes()


def test_the_link_opens_the_runs_and_two_variants_compare(watched, page):
    page.goto(watched.link)
    for variant in ("full", ODD):
        row = page.locator(".ag-row", has_text=f"lmvcat {variant} · digit_scenes").first
        row.get_by_role("checkbox").first.click()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()

    def shown_pair(pattern):
        return wait_for(lambda: re.search(pattern, page.locator("body").inner_text())).groups()

    variants = shown_pair(r"\nvariant\t(.+)\t(.+)")
    # The grid lists its names, of which this is the first, and then its numbers row by row.
    means = shown_pair(r"\nap\.mean\nap\.std\n(?:[a-z].*\n)*([\d.]+)\n([\d.]+)")
    shown = dict(zip(variants, map(float, means), strict=True))
    summary = watched.results.summary.query("method == 'lmvcat'").set_index("variant")
    assert shown == pytest.approx(summary["ap.mean"].to_dict(), abs=6e-4)

    page.goto(watched.link.replace("=summary", "=search&compareRunsMode=CHART"))
    axes = page.locator(".parcoords .dimension")
    expect(axes).to_contain_text(["clip_norm", "val.ap"])
    expect(axes.first.locator(".tick")).to_have_count(2)  # None too


def test_the_search_view_lists_candidates_and_the_winner_first(watched, page):
    page.goto(watched.link.replace("=summary", "=search"))
    rows, winner = (
        page.locator(".ag-pinned-left-cols-container .ag-row"),
        watched.results.finals[0].winner,
    )
    expect(rows).to_have_count(2)
    expect(rows.and_(page.locator("[row-index='0']"))).to_contain_text(f"candidate {winner} ·")
    expect(page.locator(".ag-center-cols-container [row-index='0']")).to_contain_text("true")
    cell = page.get_by_text("9.064889012345678e-05").first
    assert cell.evaluate(IS_WHOLE)


def test_the_code_on_a_models_page_runs_as_it_is_in_another_folder(watched, page, tmp_path):
    page.goto(watched.link.replace("/runs?", "/models?").replace("&viewStateShareKey=summary", ""))
    links = page.locator("[col-id='name']").get_by_role("link")
    expect(links).to_have_count(2)
    links.filter(has_text="held full fold 0").click()
    expect(blocks := page.locator("pre")).to_have_count(2)
    code = "\n".join([*blocks.all_inner_texts(), "print(scores.shape, folder)"])
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert printed.startswith(f"(1, {watched.results.plan.datasets[0].n_labels}) ")
    assert (tmp_path / printed.split()[-1] / "data/model/weights.safetensors").is_file()
    assert len(list(tmp_path.iterdir())) == 1  # and no empty database


def test_two_summaries_compare_with_their_mean_curves(watched, page):
    runs = runs_of(watched.url, "watched", "tags.kind = 'summary' AND tags.method = 'lmvcat'")
    ids = quote(json.dumps([run.info.run_id for run in runs]))
    experiment = quote(json.dumps([runs[0].info.experiment_id]))
    route = f"/compare-runs?runs={ids}&experiments={experiment}"

    def shows_the_curves():
        """Load the page again each time, since waiting longer mends no lost click or request."""
        with suppress(PageTimeout):
            page.goto(f"{watched.base}/?token={watched.token}#{route}")
            page.get_by_role("link", name="curve.loss").first.click(timeout=60_000)
            page.locator(".scatterlayer .trace").nth(3).wait_for(state="attached", timeout=60_000)
            return True

    wait_for(shows_the_curves, seconds=600)
    expect(page.locator(".scatterlayer .trace")).to_have_count(4)  # each raw and smoothed


def test_an_open_page_shows_the_progress_advance(watched):
    assert re.fullmatch(r"Progress: \d of 10 trials done, running", watched.progress[0])
    assert watched.progress[1] == "Progress: 10 of 10 trials done, complete"


def test_the_columns_outlast_a_reload_once_the_view_is_kept(watched, page):
    page.goto(watched.link)
    page.get_by_role("button", name="Override saved view").click()
    expect(page.get_by_text("was overridden").first).to_be_visible()
    page.reload()
    expect(page.locator(".ag-header-cell", has_text="ap.mean")).to_be_visible()


def test_a_model_downloaded_in_a_new_process_gives_the_recorded_predictions(watched, tmp_path):
    wanted = "tags.method = 'lmvcat' AND tags.variant = 'full' AND tags.stage = 'final'"
    (run,) = runs_of(watched.url, "watched", f"{wanted} AND tags.fold = '0'")
    subprocess.run(
        [sys.executable, "-c", PREDICT, f"runs:/{run.info.run_id}/model", "scores.npy"],
        cwd=tmp_path,
        env=os.environ
        | {"MLFLOW_TRACKING_URI": watched.base, "MLFLOW_TRACKING_TOKEN": watched.token},
        check=True,
    )
    folder = watched.results.store.trial_folder(run.data.tags["trial_key"])
    recorded = np.load(folder / "predictions.npz")["scores"]
    assert recorded.std(axis=0).min() > 1e-4
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), recorded, atol=1e-6)


def test_nothing_is_answered_without_the_link(watched):
    (report,) = runs_of(watched.url, "watched", "tags.kind = 'report'")
    artifact = f"/get-artifact?path=report/index.html&run_uuid={report.info.run_id}"
    cookie = f"lmvcat-ui-{watched.base.rpartition(':')[2]}"
    wrong = [{"Authorization": "Bearer é"}, {"Authorization": "Basic !"}, {"Cookie": f"{cookie}="}]
    for path in ("/", "/?token=", "/?token=0", "/api/2.0/mlflow/experiments/search", artifact):
        for headers in ({}, *wrong):
            with pytest.raises(HTTPError, match="401") as refusal:
                urlopen(Request(watched.base + path, headers=headers))
            assert b"lmvcat-sweep ui" in refusal.value.read()


def test_the_token_is_in_no_file_and_on_no_command_line(watched):
    for path in filter(Path.is_file, watched.results.store.out.rglob("*")):
        assert watched.token.encode() not in path.read_bytes(), path
    for process in psutil.Process(watched.ui.pid).children(recursive=True):
        assert watched.token not in " ".join(process.cmdline())


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match="--port"):
        serve_ui(Store(tmp_path, "study"), default_uri(tmp_path), other.getsockname()[1], print)


# Last, because it stops the server that the others share.
def test_fault_18_the_ui_listens_on_loopback_only_and_leaves_no_process(watched):
    servers = psutil.Process(watched.ui.pid).children(recursive=True)
    sockets = [connection for server in servers for connection in server.net_connections()]
    listening = [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]
    assert [f"http://{ip}:{port}" for ip, port in listening] == [watched.base]
    assert watched.base.startswith("http://127.0.0.1:")
    watched.ui.send_signal(signal.SIGTERM)
    assert watched.ui.wait(timeout=120) == 0
    assert [s for s in servers if s.is_running() and s.status() != psutil.STATUS_ZOMBIE] == []
