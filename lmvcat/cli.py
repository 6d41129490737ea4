"""The `lmvcat` command. Each command imports what it needs when it runs, so `--help` is instant."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from lmvcat import __version__
from lmvcat.allocator import collect_rarely
from lmvcat.errors import LmvcatError

app = typer.Typer(
    name="lmvcat",
    help="Look at multi-view data, make folds, and train or use one model. "
    "For whole studies, see lmvcat-sweep.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, a folder, or a name such as digit_scenes.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Settings, and options for reading DATA."),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lmvcat {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


@app.command()
def info(
    data: Data,
    assignments: Assignments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what was understood of DATA.

    KEY=VALUE gives an option, such as labels=73-78, views=1-64,65-72 or id_column=patient.
    """
    from lmvcat.commands.info import show_info

    show_info(data, assignments or [], as_json=as_json)


@app.command()
def folds(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE.mat", help="The file, or a folder for it.")],
    assignments: Assignments = None,
    with_data: Annotated[
        bool,
        typer.Option("--with-data", help="Write each fold as the two files that a command gets."),
    ] = False,
) -> None:
    """Write a study's folds in the community's MATLAB format.

    The settings and their defaults are those of a study: view_missing=0 label_missing=0
    train_ratio=0.7 folds=5 split=random seed=0. Also validation_ratio, test_view_missing,
    label_noise, stratify, split=holdout, split=kfold, split=given and masks=module:function.
    """
    from lmvcat.commands.folds import write_folds

    write_folds(data, out, assignments or [], with_data=with_data)


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to save the model in.")],
    assignments: Assignments = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="A registered name, or package.module:Class.")
    ] = "lmvcat",
) -> None:
    """Train one model on DATA.

    KEY=VALUE sets the method's parameters, such as epochs=50, or train_ratio=0.85 (the other rows
    validate; 1 trains on all), seed=0, view_missing=0 and label_missing=0.
    """
    from lmvcat.commands.train import train_model

    train_model(data, out, method, assignments or [])


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")],
    data: Data,
    out: Annotated[Path, typer.Option(metavar="scores.csv", help="The file to write.")],
    assignments: Assignments = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The package.module:Class of a model of your own."),
    ] = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Write the class, or the labels above thresholds.")
    ] = False,
    top: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Write the names of the K best labels.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N."),
    ] = None,
) -> None:
    """Score every label for each row of DATA. Rows may lack views, and need no labels."""
    from lmvcat.commands.predict import write_scores

    write_scores(model, data, out, method, assignments or [], labels=labels, top=top, device=device)


@app.command()
def doctor() -> None:
    """Show what this machine can train on, and what to change. Exits with 1 if a GPU fails."""
    from lmvcat.commands.doctor import examine

    raise typer.Exit(0 if examine() else 1)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        collect_rarely()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a label's name must not crash an ASCII terminal
            stream.reconfigure(errors="backslashreplace")
    if "" not in sys.path:
        sys.path.append("")  # for a method of the user's own, in the current folder
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    logger = logging.getLogger("lmvcat")
    logger.addHandler(warnings)
    try:
        app(args=arguments, prog_name="lmvcat")
    except LmvcatError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(warnings)


if __name__ == "__main__":
    main()
