"""A study's ensembles, with their members checked."""

from dataclasses import dataclass

from lmvcat.errors import InputError
from lmvcat.settings import SettingError, suggest
from orchestrator.records.formats import FULL
from orchestrator.study.method_specs import MethodSpec, labelled
from orchestrator.study.schema import StudyFile
from orchestrator.study.values import place


@dataclass(frozen=True)
class Ensemble:
    label: str
    members: list[tuple[str, str]]  # each a method's label and a variant


def read_ensembles(file: StudyFile, specs: list[MethodSpec]) -> list[Ensemble]:
    """Read the ensembles. Their members are among `specs`, which has no outside predictions."""
    methods = {spec.label: (spec.label, FULL) for spec in specs}
    ablations = [(specs[0].label, variant.label) for variant in specs[0].ablations]
    rows = {ablation[1]: ablation for ablation in ablations} | methods
    by_lower = {" ".join(ablation).lower(): ablation for ablation in ablations}
    by_lower |= {label.lower(): member for label, member in rows.items()}
    baselines = {label for label, _, _ in labelled(file.baselines, "baselines", set())}
    ensembles = []
    for label, spec, location in labelled(file.ensembles, "ensembles", {*rows, *baselines}):
        with place(*location):
            names = spec.of if spec and spec.of is not None else list(methods)
            for index, name in enumerate(names):
                if name.lower() not in by_lower:
                    raise SettingError(
                        ("of", index),
                        f"'{name}' is no method, baseline or ablation that this study trains, so "
                        f"it has no validation predictions. {suggest(name, rows)}",
                    )
            members = list(dict.fromkeys(by_lower[name.lower()] for name in names))
            if len(members) < 2:
                raise InputError("an ensemble needs two members. Add baselines, or list more.")
        ensembles.append(Ensemble(label, members))
    return ensembles
