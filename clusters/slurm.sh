#!/bin/bash
#SBATCH --nodes=3 --ntasks-per-node=1 --cpus-per-task=16 --gpus-per-node=4 --exclusive --mem=0 --time=12:00:00
# A study on several Slurm nodes. From the project's top folder: sbatch clusters/slurm.sh STUDY
source clusters/environment.sh     # the project's .venv, with usage reports off
export RAY_AUTH_MODE=token
ray get-auth-token --generate >/dev/null
# Without this file, Ray asks cloud metadata addresses where it is.
[ -e ~/ray_bootstrap_config.yaml ] || echo 'provider: {type: local}' >~/ray_bootstrap_config.yaml

# `ray start`, but patient with a slow network disk.
start=(python -m orchestrator.engine.ray.start_node ray start
       --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$SLURM_GPUS_ON_NODE")
# With two networks, Ray would guess wrong. And a node's own name may resolve to loopback.
node=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
read -r ip _ < <(getent ahostsv4 "${node:-$SLURMD_NODENAME}" | grep -v '^127\.')
if [ -z "$ip" ]; then
    echo "${node:-$SLURMD_NODENAME} has no address that other nodes can reach. Set ip= in clusters/slurm.sh." >&2
    exit 1
fi
head=$ip:6379 workers=$((SLURM_JOB_NUM_NODES - 1))

"${start[@]}" --head --node-ip-address="$ip" --port=6379 || exit
srun --nodes=$workers --ntasks=$workers --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" "${start[@]}" --address="$head" --block &
nodes=$!
lmvcat-sweep "$@" --address "$head" &
driver=$!
trap 'kill $driver; wait $driver' TERM
wait -n $nodes $driver
code=$?
if kill $driver 2>/dev/null; then    # so srun ended first, and idle nodes would be billed
    echo "Ray has ended on the other nodes. Submit the job again to resume the study." >&2
    wait $driver
    exit 1
fi
exit $code
