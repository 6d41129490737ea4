"""The kept models of one experiment, as MLflow's Models tab lists them."""

from collections.abc import Collection, Mapping

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput

from orchestrator.records.store import MODEL_FOLDER
from orchestrator.tracking.layout import NOTE_TAG, STUDY_TAG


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

    def create(self, run_id: str, params: Mapping[str, str], note: str) -> LoggedModel:
        """Its name is the one that `runs:/<id>/model` looks for."""
        tags = {STUDY_TAG: self._study, NOTE_TAG: note}
        return self._client.create_logged_model(
            self._experiment_id, MODEL_FOLDER, run_id, tags=tags, params=dict(params)
        )

    def finish(self, run_id: str, model: LoggedModel) -> None:
        self._client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        self.by_run[run_id] = self._client.finalize_logged_model(model.model_id, "READY")

    def delete(self, run_id: str) -> None:
        if model := self.by_run.pop(run_id, None):
            self._client.delete_logged_model(model.model_id)
