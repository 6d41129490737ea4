"""The `report` key of a study file."""

import re
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, Tag

from orchestrator.study.values import (
    FolderName,
    Label,
    Metric,
    OneOrMany,
    Ratio,
    Section,
    Text,
    any_case,
    by_mapping,
)

FORMULA = re.compile(r"\$[^$]+\$")
# mathtext lets these through, but LaTeX would fail on them, or run what \text holds.
_NOT_FOR_LATEX = re.compile(r"[^ -~]|&|\^\^|(?<!\\)[#%]|\\text\s*\{[^}]*[\\_^{]")


@cache
def _mathematics(tex: str) -> str:
    from matplotlib.mathtext import MathTextParser

    if "$" in FORMULA.sub("", tex) or not FORMULA.search(tex):
        raise ValueError(r"put each formula between two dollar signs, as in '$\lambda_1$'.")
    for formula in FORMULA.findall(tex):
        if found := _NOT_FOR_LATEX.search(formula):
            raise ValueError(f"a formula cannot hold '{found[0]}'. Put text outside the $ signs.")
        try:
            MathTextParser("path").parse(formula)
        except (ValueError, RecursionError) as error:
            cause = re.sub(r"^\w+: |, found .*|\s*\(at char.*", "", str(error).splitlines()[-1])
            raise ValueError(f"matplotlib's mathtext cannot set {formula}: {cause}.") from None
    return tex


class TexName(Section):
    """A name with mathematics in it."""

    tex: Annotated[Label, AfterValidator(_mathematics)]
    """Text, with each formula between dollar signs, in what matplotlib's mathtext accepts."""


class ShownCondition(Section):
    """Ratios that pick one of the study's conditions."""

    view_missing: Ratio | None = None
    label_missing: Ratio | None = None
    train_ratio: Ratio | None = None
    validation_ratio: Ratio | None = None
    test_view_missing: Ratio | None = None
    label_noise: Ratio | None = None


Name = Annotated[Annotated[Label, Tag("<plain>")] | Annotated[TexName, Tag("<keys>")], by_mapping]


class ReportSpec(Section):
    """How results are shown. None of it decides a result."""

    metrics: OneOrMany[Metric] | None = None
    """The metrics of the tables of test scores, and of the radar. Default: the usual six."""
    names: dict[Text, Name] = Field(default_factory=dict)
    """What to call a method, an ablation, a data set or a parameter."""
    columns: Annotated[int, Field(strict=True, ge=1, le=2)] | None = None
    """The paper's layout. Default: figures for two columns, and tables that fit either."""
    at: ShownCondition | None = None
    """The condition of the section's tables. Default: the one with the most methods."""
    section: OneOrMany[Text] | None = None
    """The section's tables and figures, in order. The rest go to the appendix."""
    hide: OneOrMany[Text] | None = None
    """Baselines, ensembles and ablations to leave out. Holm's correction still counts them."""
    family: Annotated[Literal["study", "setting"], any_case] = "study"
    """With `setting`, Holm's correction counts each data set and condition's tests apart."""
    quoted: Text | None = None
    """A CSV file of published figures: dataset, method, metric, mean, std, source, and ratios."""
    include: OneOrMany[FolderName] | None = None
    """Other studies under the same --out, on the same folds, whose methods join the tables."""
