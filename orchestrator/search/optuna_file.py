"""Keeping optuna.db in step with the store, without loading Optuna when it already is."""

import hashlib
from contextlib import suppress

from orchestrator.records.digests import digest
from orchestrator.records.results import Results

DATABASE = "optuna.db"
_STAMP = ".optuna.json"


def update_optuna_file(results: Results) -> None:
    store, searches = results.store, results.plan.searches
    if not searches and not (store.folder / DATABASE).exists():
        return
    labels = [(search.dataset, search.method, search.variant) for search in searches]
    candidates = (result for search in searches for result in results.candidate_results(search))
    ended = [(result.candidate.keys, result.status, result.score) for result in candidates]

    def stamp(database: bytes) -> bytes:
        return f'"{digest([labels, ended, hashlib.sha256(database).hexdigest()])}"'.encode()

    with suppress(OSError):
        if (store.folder / _STAMP).read_bytes() == stamp((store.folder / DATABASE).read_bytes()):
            return
    from orchestrator.search.optuna_studies import sqlite_file

    database = sqlite_file(results)
    store.write_file(DATABASE, database)
    store.write_file(_STAMP, stamp(database))
