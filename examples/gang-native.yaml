# As gang.yaml, with Kubernetes' own PodGroup. The source and the target must serve
# scheduling.k8s.io/v1beta1, with the feature gate GenericWorkload.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata:
  name: workers
spec:
  schedulingPolicy:
    gang:
      minCount: 8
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
      annotations:
        outrigger.dev/elect: ""
    spec:
      schedulingGroup:
        podGroupName: workers
      restartPolicy: Never
      containers:
        - name: worker
          image: nvidia/cuda:12.9.1-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 1
