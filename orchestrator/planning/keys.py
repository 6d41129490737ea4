"""Trial keys and search ids: hashes of what decides a result, and of nothing else.

Stored studies are found again by these, so the recipe never changes.
"""

import secrets
from collections.abc import Iterable

from lmvcat.contract.method import deciding_params
from lmvcat.data.folds import Condition
from lmvcat.settings import SettingError, has_aliases, needs_field_names, validate
from orchestrator.records.digests import digest
from orchestrator.records.formats import Params, Search, Stage
from orchestrator.study.loading import Study
from orchestrator.study.sources import FoldMaker, Source
from orchestrator.study.values import MAX_FOLDS

# Trials once ran without the value of a field that has an alias. This mark among the deciding
# parameters keeps their records from being found, and changes no other key.
ALIAS_MARK = "<aliases>"
# Likewise, a solver once chose its round by AP where a single label makes that a constant.
ONE_LABEL_MARK = "<one label>"

_ASKED = {"metric", "metric_digest", "sampler", "pruner", "start", "share"}


def training_seed(study_seed: int, fold: int, repeat: int = 0) -> int:
    return study_seed + fold + repeat * MAX_FOLDS


class Keys:
    """A study's data and methods by name, and the keys that follow from them."""

    def __init__(self, study: Study) -> None:
        sources = (Source(spec, study.file) for spec in study.datasets)
        self.sources = {source.name: source for source in sources}  # unread
        self.specs = {method_spec.label: method_spec for method_spec in study.specs}
        self.metrics = study.metrics
        self.outside = {spec.label: spec for spec in study.outside}
        self.run = secrets.token_hex(8)  # tells this run from others; it is in no key
        self._seed = study.file.seed
        self._methods = {
            label: method_spec.entry().model_dump(include={"name", "revision", "source_digest"})
            for label, method_spec in self.specs.items()
        }

    def fold_makers(self) -> dict[str, FoldMaker]:
        return {name: source.maker for name, source in self.sources.items() if source.maker}

    def resolve(self, method: str, params: Params) -> tuple[Params, Params]:
        """Return all of a method's parameters, and those of them that go into keys."""
        spec = self.specs[method]
        try:
            with spec.code.importable():
                model = validate(spec.method.Params, params)
                resolved, deciding = model.model_dump(mode="json"), deciding_params(model)
                deciding = spec.code.keyed(deciding)
                if needs_field_names(type(model), resolved):
                    deciding[ALIAS_MARK] = True
        except SettingError:
            # A point inside a valid space can still be invalid: see `refusal`.
            return params, params
        return resolved, deciding

    def epochs(self, method: str, params: Params) -> int | None:
        """Return the most that a trial with these resolved parameters has, if the method says."""
        value = params.get(self.specs[method].method.epochs_parameter or "")
        return value if isinstance(value, int) else None

    def refusal(self, method: str, params: Params) -> str | None:
        """Say why the method refuses these parameters, or None if it takes them."""
        spec = self.specs[method]
        try:
            with spec.code.importable():
                validate(spec.method.Params, params)
        except SettingError as error:
            return str(error)
        return None

    def searches_an_alias(self, search: Search) -> bool:
        points = [
            {name: value}
            for name, axis in search.space.items()
            if name not in search.ratios
            for value in axis.choices or [axis.low, axis.high]
        ]
        return has_aliases(self.specs[search.method].method.Params) and any(
            ALIAS_MARK in self.resolve(search.method, search.params | point)[1] for point in points
        )

    def chose_by_a_constant(self, dataset: str, method: str, deciding: Params) -> bool:
        has_one_label = self.sources[dataset].n_labels == 1
        return has_one_label and self.specs[method].method.chooses_by_default_metric(deciding)

    def of_trials(
        self,
        stage: Stage,
        dataset: str,
        method: str,
        condition: Condition,
        folds: Iterable[int],
        deciding: Params,
        candidate: tuple[str, int] | None = None,
    ) -> list[str]:
        """Return one key for each fold. `candidate` is a search's id and a number."""
        common = {"stage": stage, "params": deciding, "candidate": candidate}
        if self.chose_by_a_constant(dataset, method, deciding):
            common["params"] = deciding | {ONE_LABEL_MARK: True}
        return [digest(common | self._inputs(dataset, method, condition, fold)) for fold in folds]

    def identified(self, search: Search) -> Search:
        """Return the search with its id and its seed.

        A plain search is seeded by its id, so that stored ones propose as they did. Any other gets
        a seed that no data enters.
        """
        is_usual = self.sources[search.dataset].is_usual(search.condition)
        if search.fold is not None or search.sampler == "gp" or not is_usual:
            seed = training_seed(self._seed, search.fold_numbers.start)
            search = search.model_copy(update={"seed": digest([seed, self._question(search)])})
        changes = {"id": self.of_search(search)}
        if self.specs[search.method].code.digest:  # a user's method, which changes from day to day
            changes["draws"] = digest(
                ["draws", training_seed(self._seed, search.fold_numbers.start)]
            )
        return search.model_copy(update=changes)

    def of_search(self, search: Search) -> str:
        inputs = [
            self._inputs(search.dataset, search.method, search.condition, fold)
            for fold in search.fold_numbers
        ]
        own_seed = {"seed": search.seed} if search.seed else {}
        return digest({"folds": inputs, **self._question(search), **own_seed})

    def _question(self, search: Search) -> Params:
        """Return the settings that say what is searched, and how."""
        _, deciding = self.resolve(search.method, search.params)
        if self.searches_an_alias(search):
            deciding = deciding | {ALIAS_MARK: True}
        return {
            "params": {k: value for k, value in deciding.items() if k not in search.space},
            "space": {k: a.model_dump(exclude_defaults=True) for k, a in search.space.items()},
            **search.model_dump(include=_ASKED),
        }

    def _inputs(self, dataset: str, method: str, condition: Condition, fold: int) -> Params:
        source = self.sources[dataset]
        return {
            "data": source.digest,
            "fold": source.fold(condition, fold).digest,
            "seed": training_seed(self._seed, fold),
            "method": self._methods[method],
        }
