# Eight GPU workers in one cluster, all or none. The source and the targets need the
# chart values in values-gangs.yaml.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: workers
spec:
  minMember: 8
---
apiVersion: batch/v1
kind: Job
metadata:
  name: workers
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: workers
      annotations:
        outrigger.dev/elect: ""
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: nvidia/cuda:12.9.1-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 1
