# Bind both accounts to a cloud identity that may use the buckets. KubeRay lets the head's create
# and delete worker pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: popout-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: popout-worker
