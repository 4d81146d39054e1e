# A patch for a target that pulls through a mirror, and keeps its GPU nodes tainted:
#
#   kubectl patch clustertarget target-1 --type merge --patch-file examples/pod-patch.yaml
spec:
  podPatch:
    images:
      - from: docker.io
        to: mirror.example.com/hub
    runtimeClassName: nvidia
    tolerations:
      - key: nvidia.com/gpu
        operator: Exists
