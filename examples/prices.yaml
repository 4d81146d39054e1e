# Replicas that take the cheapest H100 or A100 that can be had, and move back to it when they had to pay more.
# It needs prices on the targets. docs/prices.md explains it.
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: cheapest}
spec:
  podSelector: {matchLabels: {app: inference}}
  maxPrice: {nvidia.com/gpu: "5"}
  rebalance: {enabled: true, after: 10m}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  replicas: 3
  selector: {matchLabels: {app: inference}}
  template:
    metadata:
      labels: {app: inference}
      annotations:
        outrigger.dev/elect: ""
        outrigger.dev/accelerators: "H100, A100-80GB"
    spec:
      containers:
        - name: server
          image: vllm/vllm-openai:v0.8.5
          resources: {limits: {nvidia.com/gpu: 1}}
