"""The kept models of one experiment, as MLflow's Models tab lists them."""

from collections.abc import Collection, Mapping

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric

from orchestrator.tracking.layout import STUDY_TAG


class LoggedModels:
    """An index by source run. What a killed driver or a deleted run left behind is deleted."""

    def __init__(
        self, client: MlflowClient, experiment_id: str, study: str, run_ids: Collection[str]
    ) -> None:
        self._client, self._experiment_id, self._study = client, experiment_id, study
        self.by_run: dict[str, LoggedModel] = {}
        found, token = [], None
        while True:
            page = client.search_logged_models([experiment_id], page_token=token)
            found += [model for model in page if model.tags.get(STUDY_TAG) == study]
            if not (token := page.token):
                break
        for model in found:
            run_id = model.source_run_id or ""
            if model.status == "READY" and run_id in run_ids and run_id not in self.by_run:
                self.by_run[run_id] = model
            else:
                client.delete_logged_model(model.model_id)

    def create(self, run_id: str, name: str, params: Mapping[str, str]) -> LoggedModel:
        return self._client.create_logged_model(
            self._experiment_id, name, run_id, tags={STUDY_TAG: self._study}, params=dict(params)
        )

    def finish(self, run_id: str, model: LoggedModel) -> None:
        self._client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        self.by_run[run_id] = self._client.finalize_logged_model(model.model_id, "READY")

    def scores(self, run_id: str) -> dict[str, float]:
        points = sorted(self.by_run[run_id].metrics or (), key=lambda point: point.step)
        return {point.key: point.value for point in points}

    def update(self, run_id: str, tags: Mapping[str, str | None], points: list[Metric]) -> None:
        """Set tags and scores. None removes a tag. The points are the run's, so it gains none."""
        client, model_id = self._client, self.by_run[run_id].model_id
        if linked := [Metric(p.key, p.value, p.timestamp, p.step, model_id) for p in points]:
            client.log_batch(run_id, linked, synchronous=True)
        if given := {name: value for name, value in tags.items() if value is not None}:
            client.set_logged_model_tags(model_id, given)
        for name in tags.keys() - given.keys():
            client.delete_logged_model_tag(model_id, name)
        self.by_run[run_id] = client.get_logged_model(model_id)

    def delete(self, run_id: str) -> None:
        if model := self.by_run.pop(run_id, None):
            self._client.delete_logged_model(model.model_id)
