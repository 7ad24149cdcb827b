# A head, two workers and S3 on one machine. Only this machine's loopback reaches them.
#
#   export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   export AWS_ACCESS_KEY_ID=me AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 16)
#   docker compose -f infra/compose.yaml up --build
name: popout

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the S3 server}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the S3 server}

x-node: &node
  image: popout:0.5.0-cpu
  pull_policy: never
  init: true
  shm_size: 4gb
  environment:
    <<: *keys
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    AWS_ENDPOINT_URL: http://s3:8333
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a token for the cluster}
    RAY_memory_monitor_refresh_ms: "0"

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -master.telemetry=false -volume.max=200 -master.volumeSizeLimitMB=256 -s3
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
  head:
    <<: *node
    build: {context: .., dockerfile: infra/Dockerfile.cpu}
    # Without that file, a head asks cloud metadata addresses about the machine.
    command:
      - sh
      - -c
      - >-
        echo {} > ~/ray_bootstrap_config.yaml &&
        exec ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    depends_on: [s3]
  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    deploy: {replicas: 2}
    depends_on: [head]
    restart: on-failure

volumes:
  s3:
