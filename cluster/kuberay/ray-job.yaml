# One job with a cluster of its own, for KubeRay 1.7, after replacing REGISTRY and the entrypoint.
# Apply accounts.yaml first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: popout-run
spec:
  entrypoint: popout run s3://photos/2026 s3://derived/saliency
  backoffLimit: 2 # After a lost head, the same command continues.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
        disable-usage-stats: "true"
        # Work for CPUs asks for this if the head has it, and so never has a GPU worker launched.
        resources: &mark '"{\"cpu_node\": 1}"'
      template:
        spec:
          serviceAccountName: popout-head
          restartPolicy: Never
          containers:
            - name: ray
              image: REGISTRY/popout:0.5.0-cpu
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {resources: *mark}
        template:
          spec:
            serviceAccountName: popout-worker
            restartPolicy: Never
            # Spot nodes: on EKS the label is eks.amazonaws.com/capacityType: SPOT.
            nodeSelector: {cloud.google.com/gke-spot: "true"}
            containers:
              - name: ray
                image: REGISTRY/popout:0.5.0-cpu
                # Short of memory, Ray's monitor would kill a worker and retry it for ever.
                env: [{name: RAY_memory_monitor_refresh_ms, value: "0"}]
                resources:
                  requests: {cpu: "15", memory: 24Gi}
                  limits: {cpu: "15", memory: 24Gi}
