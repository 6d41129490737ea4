"""The study file as a plan holds it."""

from typing import Any

from pydantic import RootModel

Section = dict[str, Any]


class StoredStudy(RootModel[Section]):
    """The keys of study.yaml, as they were written. The tracking URI has no password.

    The study file's own schema lies in a higher layer, and may refuse what an earlier run took.
    """

    @property
    def datasets(self) -> list[Section]:
        """Each data set as a mapping that has its `path`."""
        written = self.root.get("dataset", [])
        items = written if isinstance(written, list) else [written]
        return [item if isinstance(item, dict) else {"path": item} for item in items]

    @property
    def params(self) -> Section:
        return self.root.get("params") or {}

    @property
    def params_from(self) -> str | None:
        return self.root.get("params_from")

    @property
    def search(self) -> Section | None:
        return self.root.get("search")

    @property
    def resources(self) -> Section:
        return self.root.get("resources") or {}

    @property
    def tracking(self) -> Section:
        return self.root.get("tracking") or {}

    @property
    def report(self) -> Section:
        return self.root.get("report") or {}

    @property
    def keep_models(self) -> str:
        return self.root.get("keep_models", "first")
