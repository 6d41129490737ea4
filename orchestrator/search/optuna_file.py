"""Keeping optuna.db in step with the store, without loading Optuna when it already is."""

import hashlib
import json

from orchestrator.records.candidates import CandidateResult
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

    ended = {
        search.id: [result for result in results.candidate_results(search) if result.status]
        for search in results.plan.searches
    }
    states = {id_: [len(found), _digest(found)] for id_, found in ended.items()}
    labels = [[s.dataset, s.method, s.variant] for s in results.plan.searches]
    try:
        stamp = json.loads((store.folder / _STAMP).read_bytes())
        stored = stamp["written"] if stamp["file"] == file_digest() else {}
        if states == stored and labels == stamp["labels"]:
            return
        still_true = {
            id_
            for id_, (count, written) in stored.items()
            if id_ in ended and _digest(ended[id_][:count]) == written
        }
    except (OSError, ValueError, KeyError, TypeError):
        still_true = set()

    from orchestrator.search.optuna_studies import export_studies

    export_studies(results, database, still_true)
    stamp = {"file": file_digest(), "written": states, "labels": labels}
    store.write_file(_STAMP, json.dumps(stamp).encode())


def _digest(results: list[CandidateResult]) -> str:
    return digest([(result.candidate.keys, result.status, result.score) for result in results])
