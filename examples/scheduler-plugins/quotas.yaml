# For the target: two teams share 10 vGPUs. Each is sure of 5, and may borrow up to 8 while the other's are idle.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: gpus
  namespace: research
spec:
  min: {nvidia.com/vgpu: 5}
  max: {nvidia.com/vgpu: 8}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: gpus
  namespace: serving
spec:
  min: {nvidia.com/vgpu: 5}
  max: {nvidia.com/vgpu: 8}
