apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: vllm
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 3
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate:
      spec:
        containers:
        - name: leader
          image: example.com/serve:1
          ports:
          - containerPort: 8080
          resources:
            limits: {nvidia.com/gpu: 1}
    workerTemplate:
      spec:
        containers:
        - name: worker
          image: example.com/serve:1
          resources:
            limits: {nvidia.com/gpu: 1}
