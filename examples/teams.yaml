# The platform's limits, as in docs/teams.md. First say what each target is:
#
#   kubectl label clustertarget target-1 capacity=own
#   kubectl label clustertarget target-2 capacity=cloud
#
# A namespace that has no policy of its own gets our own hardware, and shares 2 GPUs with all others like it.
apiVersion: outrigger.dev/v1alpha1
kind: ClusterPlacementPolicy
metadata:
  name: default
spec:
  namespaceSelector: {}
  strategy: Required
  tiers:
    - name: own
      targetSelector:
        matchLabels:
          capacity: own
  maxResources:
    nvidia.com/gpu: 2
---
# The namespaces of team vision may use the cloud too, and hold 8 GPUs in all.
apiVersion: outrigger.dev/v1alpha1
kind: ClusterPlacementPolicy
metadata:
  name: vision
spec:
  namespaceSelector:
    matchLabels:
      team: vision
  strategy: Required
  tiers:
    - name: own
      targetSelector:
        matchLabels:
          capacity: own
      whenFull: Wait
    - name: cloud
      targetSelector:
        matchLabels:
          capacity: cloud
  maxResources:
    nvidia.com/gpu: 8
