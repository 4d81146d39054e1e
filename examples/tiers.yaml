# Thirty replicas: 5 on our own hardware, 10 on spot capacity and the rest on demand.
# Scaled to 8, they leave 5, 3 and 0. First say what each target is:
#
#   kubectl label clustertarget target-1 capacity=own
#   kubectl label clustertarget target-2 capacity=spot
#   kubectl label clustertarget target-3 capacity=on-demand
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: cheapest-first
spec:
  podSelector:
    matchLabels:
      app: web
  strategy: Required
  matchLabelKeys: [pod-template-hash]
  tiers:
    - name: own
      targetSelector:
        matchLabels:
          capacity: own
      maxPods: 5
    - name: spot
      targetSelector:
        matchLabels:
          capacity: spot
      maxPods: 10
      whenFull: Wait
    - name: on-demand
      targetSelector:
        matchLabels:
          capacity: on-demand
      whenFull: Wait
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 30
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      annotations:
        outrigger.dev/elect: ""
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
