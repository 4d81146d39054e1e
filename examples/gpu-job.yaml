# A Job that runs wherever a GPU is free, or can be added. The targets need the
# same namespace, with the same label.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
  labels:
    outrigger.dev/enabled: "true"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: demo
spec:
  template:
    metadata:
      annotations:
        outrigger.dev/elect: ""
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits:
              nvidia.com/gpu: 1
