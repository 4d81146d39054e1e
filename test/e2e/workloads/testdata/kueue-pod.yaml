apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  restartPolicy: Never
  containers:
  - name: train
    image: example.com/train:1
    resources:
      limits: {nvidia.com/gpu: 1}
