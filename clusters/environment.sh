# Sourced by bash before each command that runs on a node.

LMVCAT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH="$LMVCAT_ROOT/.venv/bin:$PATH"

# With statistics off, Ray still reports that they are off, unless it has no address to send to.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true

export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor  # 3.11.7 may join 3.11.9
export CUDA_DEVICE_ORDER=PCI_BUS_ID                  # as nvidia-smi counts

# `ray up` sets the first two. The others would tie Ray to loopback, or to another cluster.
unset OMP_NUM_THREADS PYTHONWARNINGS RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER RAY_ADDRESS

# The two ends of this ssh connection. On a worker, the caller is the head. Ray's own guess is the
# address that leads to the internet, which is wrong with two networks and missing with none.
read -r CALLER_IP _ NODE_IP _ <<<"${SSH_CONNECTION:-}"

# Left to choose these ports, Ray gives a node's agents 15 seconds to start, and then drops the node.
# A busy machine, or a home folder on the network, needs longer.
AGENT_PORTS="--dashboard-agent-grpc-port=6380 --dashboard-agent-listen-port=6381"
AGENT_PORTS+=" --metrics-export-port=6382 --runtime-env-agent-port=6383"
export RAY_worker_register_timeout_seconds=300

ulimit -Sn 65536 2>/dev/null || ulimit -Sn hard

source "$LMVCAT_ROOT/clusters/hosts.sh"
