apiVersion: v1
kind: Service
metadata:
  name: ddp
spec:
  clusterIP: None
  selector: {job-name: ddp}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ddp
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 3
  template:
    spec:
      subdomain: ddp
      restartPolicy: Never
      containers:
      - name: train
        image: example.com/train:1
        env:
        - {name: MASTER_ADDR, value: ddp-0.ddp}
        resources:
          limits: {nvidia.com/gpu: 1}
