"""The `report` key of a study file."""

from typing import Annotated

from pydantic import (
    Field,
)

from orchestrator.study.values import (
    FolderName,
    Label,
    Metric,
    OneOrMany,
    Section,
    Text,
    any_case,
)


class ReportSpec(Section):
    """How results are shown. None of it decides a result."""

    metrics: OneOrMany[Annotated[Metric, any_case]] | None = None
    """The metrics of the tables of test scores, and of the radar. Default: the usual six."""
    names: dict[Text, Label] = Field(default_factory=dict)
    """What to call a method, an ablation, a data set or a parameter."""
    columns: Annotated[int, Field(strict=True, ge=1, le=2)] | None = None
    """The paper's layout. Default: figures for two columns, and tables that fit either."""
    quoted: Text | None = None
    """A CSV file of published figures: dataset, method, metric, mean, std, source, and ratios."""
    include: OneOrMany[FolderName] | None = None
    """Other studies under the same --out, on the same folds, whose methods join the tables."""
