# Five replicas with a GPU each, for a namespace that is labelled outrigger.dev/elect-all=true.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: workers
spec:
  replicas: 5
  selector:
    matchLabels:
      app: workers
  template:
    metadata:
      labels:
        app: workers
    spec:
      containers:
        - name: main
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
