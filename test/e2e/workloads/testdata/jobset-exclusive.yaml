apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: sharded
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: topology.kubernetes.io/region
spec:
  replicatedJobs:
  - name: shard
    replicas: 2
    template:
      spec:
        parallelism: 2
        completions: 2
        template:
          spec:
            containers:
            - name: train
              image: example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 1}
