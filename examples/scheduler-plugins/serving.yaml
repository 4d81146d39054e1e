# For the source: this team then asks for its 5 as one gang, and takes 3 of them back.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: shards
  namespace: serving
spec:
  minMember: 5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shards
  namespace: serving
spec:
  replicas: 5
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels:
        app: shards
        scheduling.x-k8s.io/pod-group: shards
      annotations:
        outrigger.dev/elect: "true"
    spec:
      containers:
        - name: main
          image: nvidia/cuda:12.9.1-base-ubuntu24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/vgpu: 1}
