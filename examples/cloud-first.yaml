# A team's own order for the pods of a namespace. It holds within what the platform allows.
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: cloud-first
spec:
  podSelector: {}
  tiers:
    - name: cloud
      targetSelector:
        matchLabels:
          capacity: cloud
      whenFull: Wait
