# Tells the source that a target can add nodes with 8 H100s, although it has none
# now. It is a patch for a ClusterTarget that is already joined:
#
#   kubectl patch clustertarget target-3 --type merge --patch-file examples/declared-pools.yaml
spec:
  scaleUp:
    timeout: 20m
    pools:
      - name: h100
        labels:
          nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        taints:
          - key: nvidia.com/gpu
            effect: NoSchedule
        allocatable:
          nvidia.com/gpu: 8
