# For the source: this team asks for 10 vGPUs, and gets 8.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sweep
  namespace: research
spec:
  replicas: 10
  selector:
    matchLabels: {app: sweep}
  template:
    metadata:
      labels: {app: sweep}
      annotations:
        outrigger.dev/elect: "true"
    spec:
      containers:
        - name: main
          image: nvidia/cuda:12.9.1-base-ubuntu24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/vgpu: 1}
