"""Keeping optuna.db in step with the store, without loading Optuna when it already is."""

import hashlib
import json

from orchestrator.records.digests import digest
from orchestrator.records.results import Results

DATABASE = "optuna.db"
_STAMP = ".optuna.json"


def update_optuna_file(results: Results) -> None:
    store = results.store
    database = store.folder / DATABASE
    if not results.plan.searches and not database.exists():
        return

    def file_digest() -> str:
        return hashlib.sha256(database.read_bytes()).hexdigest()

    states = {
        search.id: digest(
            [(s.candidate.keys, s.status, s.score) for s in results.candidate_results(search)]
        )
        for search in results.plan.searches
    }
    labels = [[s.dataset, s.method, s.variant] for s in results.plan.searches]
    try:
        stamp = json.loads((store.folder / _STAMP).read_bytes())
        stored = stamp["states"] if stamp["file"] == file_digest() else {}
        if states == stored and labels == stamp["labels"]:
            return
    except (OSError, ValueError, KeyError, TypeError):
        stored = {}

    from orchestrator.search.optuna_studies import export_studies

    export_studies(results, database, [id_ for id_ in states if stored.get(id_) == states[id_]])
    stamp = {"file": file_digest(), "states": states, "labels": labels}
    store.write_file(_STAMP, json.dumps(stamp).encode())
