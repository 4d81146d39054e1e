# Twelve replicas over three regions, as 3:2:1. Any other number keeps the ratio.
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: by-region
spec:
  podSelector:
    matchLabels:
      app: api
  # With Prefer, a region that is full would leave its share to the others.
  strategy: Required
  matchLabelKeys: [pod-template-hash]
  tiers:
    - name: east
      weight: 3
      targetSelector:
        matchLabels:
          topology.kubernetes.io/region: region-1
    - name: west
      weight: 2
      targetSelector:
        matchLabels:
          topology.kubernetes.io/region: region-2
    - name: north
      weight: 1
      targetSelector:
        matchLabels:
          topology.kubernetes.io/region: region-3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 12
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
      annotations:
        outrigger.dev/elect: ""
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
