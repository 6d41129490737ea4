"""The lmvcat-sweep command. Imports wait until a command needs them, so that it starts at once."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lmvcat.allocator import collect_rarely
from lmvcat.errors import InputError, LmvcatError

if TYPE_CHECKING:
    from orchestrator.records.store import Store

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="""Run a paper's experiments from one study file.

    \b
    lmvcat-sweep STUDY [KEY=VALUE ...] [--out DIR] [--dry-run] [--in-process] [--cluster FILE]

    That is short for `lmvcat-sweep run STUDY`. Try `lmvcat-sweep demo`. Exit codes: 0 complete,
    1 incomplete, 2 bad input, 129, 130 or 143 interrupted.
    """,
)

StudyName = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or a shipped study's name.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Overrides, such as search.trials=8."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the studies.")]
Cluster = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Work on the head of this `ray up` cluster.")
]
MethodLabel = Annotated[
    str | None, typer.Option(metavar="LABEL", help="A baseline, an ablation or an ensemble.")
]
DatasetName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Needed if the study has several.")
]
ConditionText = Annotated[
    str | None,
    typer.Option(metavar="C", help="Such as 0.5/0.5/0.7. Default: the one that hides least."),
]
KeptCode = Annotated[
    bool,
    typer.Option("--kept-code", help="Run the study's copy of the code, where your files differ."),
]
RUNS = Path("runs")


@app.command()
def run(
    study: StudyName,
    assignments: Assignments = None,
    out: Out = RUNS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan only.")] = False,
    search_only: Annotated[
        bool, typer.Option("--search-only", help="Stop before any test row is scored.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Run these trials and what they need. KEY is method, variant, dataset, fold or "
            "a ratio. Repeat the option for more.",
        ),
    ] = None,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="No Ray: one trial at a time, for a debugger.")
    ] = False,
    address: Annotated[
        str | None, typer.Option(help="A Ray head's HOST:PORT, or `local` for a private Ray.")
    ] = None,
    cluster: Cluster = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What is new in this version of the method.")
    ] = None,
    same_as: Annotated[
        str | None,
        typer.Option(
            metavar="vN", help="Check that an edit changes no result, and keep vN's records."
        ),
    ] = None,
) -> None:
    """Run what a study still lacks. Run it again to resume or extend it."""
    from orchestrator.study.loading import load_study

    if cluster and address:
        raise InputError("Give --cluster or --address, not both.")
    if in_process and (cluster or address):
        raise InputError("--in-process uses no Ray, so it takes neither --cluster nor --address.")
    loaded, only = load_study(study, _overrides(assignments)), only or []
    if dry_run:
        given = {"--cluster": cluster, "--address": address, "--search-only": search_only}
        given |= {"--in-process": in_process, "--note": note, "--only": bool(only)}
        given |= {"--same-as": same_as}
        for option in filter(given.get, given):
            _warn(
                f"{option} has no effect on --dry-run, which shows the whole study against the "
                f"records in {out} on this machine."
            )
    elif search_only and not any(spec.tuning for spec in loaded.specs):
        _warn("--search-only leaves nothing to run, since the study has no search.")
    if cluster and not dry_run:
        from orchestrator.remote.commands import run_on_cluster

        options = ["--search-only"] if search_only else []
        pairs = [*(("only", pair) for pair in only), ("note", note), ("same-as", same_as)]
        options += [f"--{name}={value}" for name, value in pairs if value is not None]
        raise typer.Exit(run_on_cluster(loaded, cluster, out, options))

    from orchestrator import driver
    from orchestrator.planning.selection import Selection

    if dry_run:
        driver.dry_run(loaded, out)
        return
    try:
        results = driver.run_study(
            loaded,
            out,
            address=address,
            search_only=search_only,
            only=only,
            in_process=in_process,
            note=note,
            same_as=same_as,
        )
    except KeyboardInterrupt as interrupt:
        with contextlib.suppress(OSError):  # after SIGHUP the terminal is gone
            typer.echo(
                "Stopped. Finished trials are kept: run the same command again to go on.", err=True
            )
        raise typer.Exit(getattr(interrupt, "exit_code", 130)) from None
    raise typer.Exit(0 if Selection(results.plan, only, search_only).is_complete(results) else 1)


@app.command("try")
def try_(study: StudyName, assignments: Assignments = None, out: Out = RUNS) -> None:
    """Train every method and variant for a moment, and estimate the study's time and memory."""
    from orchestrator.commands.rehearsal import try_study
    from orchestrator.study.loading import load_study

    raise typer.Exit(0 if try_study(load_study(study, _overrides(assignments)), out) else 1)


@app.command()
def status(
    study: StudyName,
    assignments: Assignments = None,
    out: Out = RUNS,
    follow: Annotated[bool, typer.Option("--follow", help="Watch until the driver ends.")] = False,
    cluster: Cluster = None,
) -> None:
    """Show progress, the best so far, and failures. Works beside a running driver."""
    from orchestrator.commands import inspection

    store = _store("status", study, assignments, out, cluster, follow=follow)
    raise typer.Exit(0 if inspection.status(store, follow=follow, study=study) else 1)


@app.command()
def report(
    study: StudyName, assignments: Assignments = None, out: Out = RUNS, cluster: Cluster = None
) -> None:
    """Write the tables, figures and page from what is recorded."""
    from orchestrator.commands import inspection

    store = _store("report", study, assignments, out, cluster)
    inspection.report(store, study, _overrides(assignments))


@app.command()
def history(
    study: StudyName,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[vA vB]", help="Two versions to compare.")
    ] = None,
    out: Out = RUNS,
    test: Annotated[bool, typer.Option("--test", help="Show test scores too.")] = False,
) -> None:
    """List the versions of the main method, or show what changed between two."""
    from orchestrator.commands.history import history

    assignments = [argument for argument in arguments or [] if "=" in argument]
    versions = [argument for argument in arguments or [] if "=" not in argument]
    history(_store("history", study, assignments, out, None), versions, test=test)


@app.command()
def refit(
    study: StudyName,
    to: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to save the model in.")],
    assignments: Assignments = None,
    out: Out = RUNS,
    method: MethodLabel = None,
    dataset: DatasetName = None,
    condition: ConditionText = None,
    kept_code: KeptCode = False,
) -> None:
    """Train the winner on all rows, and save it with thresholds for `lmvcat predict --labels`."""
    from orchestrator.commands.as_run import Request
    from orchestrator.commands.refit import refit

    store, overrides = _as_run("refit", study, assignments, out)
    refit(store, Request(study, overrides, method, dataset, condition, kept_code), to)


@app.command()
def explain(
    study: StudyName,
    assignments: Assignments = None,
    out: Out = RUNS,
    method: MethodLabel = None,
    dataset: DatasetName = None,
    condition: ConditionText = None,
    kept_code: KeptCode = False,
) -> None:
    """Find the views and features that a method's test scores rest on."""
    from orchestrator.commands.as_run import Request
    from orchestrator.commands.explain import explain

    store, overrides = _as_run("explain", study, assignments, out)
    explain(store, Request(study, overrides, method, dataset, condition, kept_code))


@app.command()
def export(
    study: StudyName,
    to: Annotated[Path, typer.Option(metavar="FILE.zip", help="The archive to write.")],
    assignments: Assignments = None,
    out: Out = RUNS,
) -> None:
    """Pack a paper's supplement: the study, its code, records and report, but no data."""
    from orchestrator.commands.export.supplement import export

    export(_store("export", study, assignments, out, None), study, _overrides(assignments), to)


@app.command()
def sync(
    study: StudyName, assignments: Assignments = None, out: Out = RUNS, cluster: Cluster = None
) -> None:
    """Bring MLflow up to date with what is recorded."""
    from orchestrator.commands import inspection, overrides

    store = _store("sync", study, assignments, out, cluster)
    inspection.sync(store, overrides.tracking_uri(_overrides(assignments)))


@app.command()
def ui(
    study: StudyName,
    assignments: Assignments = None,
    out: Out = RUNS,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: a free one.")] = None,
    cluster: Cluster = None,
) -> None:
    """Serve MLflow on loopback, and print a link to the study's runs."""
    from orchestrator.commands import inspection, overrides

    store = _store("ui", study, assignments, out, cluster, port=port)
    inspection.ui(store, overrides.tracking_uri(_overrides(assignments)), port)


@app.command()
def stop(
    study: StudyName, assignments: Assignments = None, out: Out = RUNS, cluster: Cluster = None
) -> None:
    """Stop the study's driver. Recorded trials stay."""
    from orchestrator.commands import inspection

    inspection.stop(_store("stop", study, assignments, out, cluster))


@app.command()
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A data file, folder or name.")],
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Options for the reader.")
    ] = None,
) -> None:
    """Print a commented study file that fits the data."""
    from lmvcat.data.reader_options import parse_option
    from orchestrator.study.template import study_template

    typer.echo(study_template(data, dict(map(parse_option, options or []))), nl=False)


def _warn(message: str) -> None:
    typer.echo(f"Warning: {message}", err=True)


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    from lmvcat.yaml_text import parse_assignment

    overrides: dict[str, Any] = {}
    for key, value in map(parse_assignment, assignments or []):
        overrides.pop(key, None)  # they apply in order, so a repeat moves to the end
        overrides[key] = value
    return overrides


def _as_run(
    verb: str, study: str, assignments: list[str] | None, out: Path
) -> tuple["Store", dict[str, Any]]:
    """Return the study's folder, for a command that needs its data too."""
    from orchestrator.records.store import Store
    from orchestrator.study.loading import stored_name

    overrides = _overrides(assignments)
    for key in (key for key in overrides if key.partition(".")[0] not in ("name", "dataset")):
        _warn(f"{key} has no effect on `{verb}`, which takes the study as it ran.")
    return Store(out, stored_name(study, overrides, out)), overrides


def _store(
    verb: str,
    study: str,
    assignments: list[str] | None,
    out: Path,
    cluster: Path | None,
    **options: Any,
) -> "Store":
    """Return the study's local folder. With a cluster, the head answers and the command ends."""
    from orchestrator.commands.overrides import override_warnings, tracking_uri
    from orchestrator.records.store import Store
    from orchestrator.study.loading import stored_name

    overrides = _overrides(assignments)
    for warning in override_warnings(verb, overrides):
        _warn(warning)
    name = stored_name(study, overrides, out)
    if cluster:
        if "tracking.uri" in overrides:
            raise InputError("With --cluster the tracker is the one that the study ran with.")
        if verb in ("sync", "ui") and tracking_uri(overrides):
            _warn("With --cluster the tracker is the one that the study ran with.")
        if verb != "report" and out != RUNS:
            _warn(f"--out has no effect on `{verb} --cluster`, which fetches nothing.")
        if verb == "report" and any(key.partition(".")[0] == "report" for key in overrides):
            _warn(
                "The head writes its report as the study ran. Once it is fetched, drop --cluster."
            )
        from orchestrator.remote.commands import ask_cluster

        raise typer.Exit(ask_cluster(verb, name, cluster, out, **options))
    return Store(out, name)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        collect_rarely()
        arguments = sys.argv[1:]
    verbs = {c.name or c.callback.__name__ for c in app.registered_commands if c.callback}
    if arguments and arguments[0] not in {*verbs, "-h", "--help"}:
        arguments = ["run", *arguments]
    try:
        app(arguments, prog_name="lmvcat-sweep")
    except LmvcatError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk, or a folder that is not ours to write
        typer.echo(f"Error: {error}. Fix that, then run the same command again.", err=True)
        sys.exit(1)
