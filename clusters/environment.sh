# Sourced by bash before each command that runs on a node.

LMVCAT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH="$LMVCAT_ROOT/.venv/bin:$PATH"

# With statistics off, Ray still reports that they are off, unless it has no address to send to.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true

export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor  # 3.11.7 may join 3.11.9
export CUDA_DEVICE_ORDER=PCI_BUS_ID                  # as nvidia-smi counts
export RAY_worker_register_timeout_seconds=300       # for busy machines and network disks

# `ray up` sets the first two. The others would tie Ray to loopback, or to another cluster.
unset OMP_NUM_THREADS PYTHONWARNINGS RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER RAY_ADDRESS

# The two ends of this ssh connection. On a worker, the caller is the head. Ray's own guess is the
# address that leads to the internet, which is wrong with two networks and missing with none.
read -r CALLER_IP _ NODE_IP _ <<<"${SSH_CONNECTION:-}"

ulimit -Sn 65536 2>/dev/null || ulimit -Sn hard

# Goes before `ray start`, so that Ray does not give up on a machine that is slow to start.
start_node() {
    python -m orchestrator.engine.ray.start_node "$@"
}

source "$LMVCAT_ROOT/clusters/hosts.sh"
