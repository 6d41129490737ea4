# An AWS cluster that adds spot GPU workers while trials wait, and releases them when idle.
# It passes Ray's schema, but it has never been launched. See docs/clusters.md.
#
# Fill in the values that start with YOUR_, then run this from the project's top folder:
#
#     pip install boto3
#     ray up clusters/aws.yaml --disable-usage-stats
#     lmvcat-sweep studies/corel5k.yaml --cluster clusters/aws.yaml
#
# The head costs money until `ray down clusters/aws.yaml`, which also deletes its disk.

cluster_name: lmvcat
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: YOUR_REGION
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu
  ssh_private_key: YOUR_KEY_FILE  # of the key pair named below

head_node_type: head
available_node_types:
  # Not a spot instance, because the head stores the results. It runs the driver and MLflow.
  head:
    resources: {CPU: 2}
    node_config:
      InstanceType: m6i.xlarge
      # Ubuntu 24.04 with NVIDIA's driver, such as AWS's Deep Learning Base GPU image.
      ImageId: &image YOUR_IMAGE_ID
      KeyName: &key YOUR_KEY_PAIR_NAME
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu_worker:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      KeyName: *key
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}

auth_mode: token

file_mounts:
  ~/lmvcat-cluster/lmvcat: lmvcat
  ~/lmvcat-cluster/orchestrator: orchestrator
  ~/lmvcat-cluster/clusters: clusters
  ~/lmvcat-cluster/studies: studies
  ~/lmvcat-cluster/pyproject.toml: pyproject.toml
  ~/lmvcat-cluster/constraints.txt: constraints.txt
  ~/lmvcat-cluster/README.md: README.md
rsync_exclude: [__pycache__]

# Every list is written out: Ray's defaults install a nightly Ray and open its dashboard to all.
initialization_commands: []

setup_commands:
  # A new instance updates itself first, and holds apt's locks meanwhile.
  - cloud-init status --wait || true
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - bash ~/lmvcat-cluster/clusters/install.sh

head_setup_commands:
  - ~/lmvcat-cluster/.venv/bin/python -m pip install boto3
  - bash ~/lmvcat-cluster/clusters/extend-path.sh

worker_setup_commands: []

head_start_ray_commands:
  - source ~/lmvcat-cluster/clusters/environment.sh && ray stop
  - >-
    source ~/lmvcat-cluster/clusters/environment.sh &&
    start_node ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/lmvcat-cluster/clusters/mlflow.sh restart

worker_start_ray_commands:
  - source ~/lmvcat-cluster/clusters/environment.sh && ray stop
  - >-
    source ~/lmvcat-cluster/clusters/environment.sh &&
    start_node ray start --address=$RAY_HEAD_IP:6379
