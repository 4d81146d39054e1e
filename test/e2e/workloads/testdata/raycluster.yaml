apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  rayVersion: 2.46.0
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
        - name: ray-head
          image: example.com/ray:2.46.0
          resources:
            limits: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}
  workerGroupSpecs:
  - groupName: gpu
    replicas: 2
    minReplicas: 2
    maxReplicas: 2
    rayStartParams: {}
    template:
      spec:
        containers:
        - name: ray-worker
          image: example.com/ray:2.46.0
          resources:
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
