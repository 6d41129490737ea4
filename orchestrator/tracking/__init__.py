"""The MLflow view of a study. Importing this package does not import MLflow."""

from orchestrator.study.passwords import redact
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.tracker import sync
from orchestrator.tracking.ui import experiment_link, serve_ui
from orchestrator.tracking.uris import resolve_uri

__all__ = ["Mirror", "experiment_link", "redact", "resolve_uri", "serve_ui", "sync"]
