# An autoscaling Ray cluster on AWS. docs/cluster.md says how to use it.
# Replace the three values marked REPLACE, then run `ray up cluster.yaml` in this folder.
cluster_name: maskshed
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs the driver, and no work. It is not a spot instance, since a run ends with its head.
    resources: {CPU: 0}
    node_config: &node
      InstanceType: m7a.xlarge
      # Ubuntu 24.04 for x86-64 in the region above.
      ImageId: ami-REPLACE
      # A group that admits all traffic from itself, and SSH from your address alone.
      # The group that Ray would make opens SSH to everyone.
      SecurityGroupIds: [sg-REPLACE]
      # A profile that can read the videos and write the store. The head's must also manage instances.
      IamInstanceProfile: {Name: REPLACE}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      <<: *node
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/maskshed/pyproject.toml: pyproject.toml
  ~/maskshed/README.md: README.md
  ~/maskshed/pipeline: pipeline
  ~/maskshed/stages: stages
rsync_exclude: ["**/__pycache__"]

# The project bounds Ray's version, so this is a release that it was tested with.
setup_commands:
  - sudo apt-get update && sudo apt-get install --yes python3-venv
  - python3 -m venv ~/venv && ~/venv/bin/pip install ~/maskshed "ray[default]" boto3
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
