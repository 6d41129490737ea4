# A Ray cluster of your own GPU machines. See docs/clusters.md.
#
# Fill in the values that start with YOUR_, then run this from the folder that holds this file:
#
#     ray up cluster.yaml --disable-usage-stats
#     lmvcat-sweep studies/corel5k.yaml --cluster cluster.yaml
#
# `ray up` stops every other Ray job of that account on these machines.
# Every GPU is used, the head's too. To keep some free, edit clusters/hosts.sh.

cluster_name: lmvcat

provider:
  type: local
  head_ip: YOUR_HEAD_IP
  worker_ips: [YOUR_FIRST_WORKER_IP, YOUR_SECOND_WORKER_IP]  # as many as you have, or []

auth:
  ssh_user: YOUR_USER
  # Ray copies this key to the head, so make one for this purpose, with no passphrase.
  ssh_private_key: YOUR_KEY_FILE

# Nothing below needs a change.

auth_mode: token

# Listed one by one, because Ray reads every file under a mount, even the excluded ones.
file_mounts:
  ~/lmvcat-cluster/lmvcat: lmvcat
  ~/lmvcat-cluster/orchestrator: orchestrator
  ~/lmvcat-cluster/clusters: clusters
  ~/lmvcat-cluster/studies: studies
  ~/lmvcat-cluster/pyproject.toml: pyproject.toml
  ~/lmvcat-cluster/constraints.txt: constraints.txt
  ~/lmvcat-cluster/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/lmvcat-cluster/clusters/install.sh

head_setup_commands:
  - bash ~/lmvcat-cluster/clusters/extend-path.sh

head_start_ray_commands:
  - source ~/lmvcat-cluster/clusters/environment.sh && ray stop
  # The head syncs a worker only when a mounted file has changed, so change one at each start.
  - date >~/lmvcat-cluster/clusters/started
  # With a fixed list of machines, Ray's newer autoscaler leaves one worker out.
  - >-
    source ~/lmvcat-cluster/clusters/environment.sh && RAY_enable_autoscaler_v2=0
    start_node ray start --head --port=6379 --node-ip-address=$NODE_IP
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/lmvcat-cluster/clusters/mlflow.sh restart

worker_start_ray_commands:
  - source ~/lmvcat-cluster/clusters/environment.sh && ray stop
  - >-
    source ~/lmvcat-cluster/clusters/environment.sh &&
    start_node ray start --address=$CALLER_IP:6379 --node-ip-address=$NODE_IP
