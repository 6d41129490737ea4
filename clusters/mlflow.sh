#!/usr/bin/env bash
# Controls the MLflow server on the head's loopback: mlflow.sh start|restart|stop
set -euo pipefail
source "$(dirname "$0")/environment.sh"
cd "$LMVCAT_ROOT"
exec python -m orchestrator.remote.mlflow_server "$@"
