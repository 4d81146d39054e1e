apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pytorch
spec:
  failurePolicy:
    maxRestarts: 3
  replicatedJobs:
  - name: workers
    template:
      spec:
        parallelism: 3
        completions: 3
        backoffLimit: 0
        template:
          spec:
            containers:
            - name: pytorch
              image: example.com/train:1
              env:
              - {name: MASTER_ADDR, value: pytorch-workers-0-0.pytorch}
              resources:
                limits: {nvidia.com/gpu: 1}
