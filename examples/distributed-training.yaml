# PyTorch on four GPUs, one in each pod. An Indexed Job with a subdomain is a group:
# its pods go to one cluster that can hold them all, and the Service goes there first.
apiVersion: v1
kind: Service
metadata:
  name: ddp
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: ddp
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ddp
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # With one backoffLimit for all, the Job would wait twice as long for each pod that was
  # ended before it created new ones, up to 10 minutes.
  backoffLimitPerIndex: 2
  maxFailedIndexes: 0
  # A lost node, or a move to another cluster, does not count against that limit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      annotations:
        outrigger.dev/elect: ""
    spec:
      subdomain: ddp
      restartPolicy: Never
      containers:
        - name: train
          image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
          command:
            - torchrun
            - --nnodes=4
            - --nproc-per-node=1
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=ddp-0.ddp
            - --master-port=29500
            # Put your training script in place of the rest.
            - --no-python
            - python
            - -c
            - |
              import torch, torch.distributed as dist
              dist.init_process_group("nccl")
              workers = torch.ones(1, device="cuda")
              dist.all_reduce(workers)
              print(f"rank {dist.get_rank()} reached {workers.item():.0f} workers")
              dist.destroy_process_group()
          resources:
            limits:
              nvidia.com/gpu: 1
