# ray up cluster/aws.yaml, after replacing REGISTRY and AMI. docs/clusters.md has the steps.
cluster_name: popout
auth_mode: token
max_workers: 36
upscaling_speed: 4.0
idle_timeout_minutes: 2

# Ray makes a security group that admits SSH, and otherwise only the cluster's own nodes.
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/popout:0.5.0-cpu
  container_name: popout
  run_options: ["--ulimit nofile=65536:65536"]
initialization_commands:
  - aws ecr get-login-password --region us-west-2 | docker login --username AWS --password-stdin REGISTRY

# Work for CPUs asks for `cpu_node` if the head has it, and so never has a GPU worker launched.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0, cpu_node: 1}
    node_config:
      InstanceType: m7a.large
      ImageId: AMI
      IamInstanceProfile: {Name: popout-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}
  cpu:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 32, cpu_node: 1}
    node_config:
      InstanceType: c7a.8xlarge # AVX-512 with VNNI, and a whole core for each vCPU.
      InstanceMarketOptions: {MarketType: spot}
      ImageId: AMI
      IamInstanceProfile: {Name: popout-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    docker:
      worker_image: REGISTRY/popout:0.5.0-cuda
    node_config:
      InstanceType: g6.4xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: popout-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# Short of memory, Ray would kill a whole worker and retry it for ever. With its monitor off, the
# kernel ends one image's sandbox, and that image becomes a failed row.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --num-cpus=0
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_memory_monitor_refresh_ms=0 ray start --address=$RAY_HEAD_IP:6379

# The images hold everything. Ray's own defaults would install its nightly build.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
