# ray up cluster/gcp.yaml, after replacing PROJECT, REGISTRY and each IMAGE. See docs/clusters.md.
cluster_name: popout
auth_mode: token
max_workers: 36
upscaling_speed: 4.0
idle_timeout_minutes: 2

# Ray adds no firewall rule. Those of the default network admit SSH, RDP and ping from outside.
provider:
  type: gcp
  project_id: PROJECT
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/popout:0.5.0-cpu
  container_name: popout
  run_options: ["--ulimit nofile=65536:65536"]
initialization_commands:
  - gcloud auth configure-docker --quiet "$(echo REGISTRY | cut -d/ -f1)"

# Work for CPUs asks for `cpu_node` if the head has it, and so never has a GPU worker launched.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0, cpu_node: 1}
    node_config:
      machineType: n2d-standard-2
      serviceAccounts:
        - email: popout-head@PROJECT.iam.gserviceaccount.com
          scopes: &scopes ["https://www.googleapis.com/auth/cloud-platform"]
      disks: &disks
        - &disk
          boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams: &size
            diskSizeGb: 150
            diskType: zones/us-central1-a/diskTypes/pd-balanced
            sourceImage: CPU_IMAGE
  cpu:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 30, cpu_node: 1}
    node_config:
      machineType: c3d-highcpu-30 # AVX-512 with VNNI. A vCPU is half a core.
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: DELETE}
      serviceAccounts: &worker
        - email: popout-worker@PROJECT.iam.gserviceaccount.com
          scopes: *scopes
      disks: *disks
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    docker:
      worker_image: REGISTRY/popout:0.5.0-cuda
    node_config:
      machineType: g2-standard-16
      scheduling: {onHostMaintenance: TERMINATE}
      serviceAccounts: *worker
      disks:
        - {<<: *disk, initializeParams: {<<: *size, sourceImage: GPU_IMAGE}}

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
