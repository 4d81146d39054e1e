# Spot nodes here, then 8 CPUs of on-demand nodes here, then any other cluster. The
# source must run the chart's target side too.
apiVersion: outrigger.dev/v1alpha1
kind: Target
metadata:
  name: here
spec:
  self: true
---
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: near-first
spec:
  podSelector:
    matchLabels:
      app: render
  tiers:
    - name: spot-here
      targetSelector:
        matchLabels:
          outrigger.dev/target: here
      nodeSelector:
        karpenter.sh/capacity-type: spot
    - name: on-demand-here
      targetSelector:
        matchLabels:
          outrigger.dev/target: here
      nodeSelector:
        karpenter.sh/capacity-type: on-demand
      maxResources:
        cpu: "8"
---
# Scale it up once the Target is Ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render
spec:
  replicas: 0
  selector:
    matchLabels:
      app: render
  template:
    metadata:
      labels:
        app: render
      annotations:
        outrigger.dev/elect: ""
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: "4"
