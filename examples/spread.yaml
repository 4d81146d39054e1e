# Six replicas, spread evenly over the targets. The namespace must exist in the
# targets too.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
  labels:
    outrigger.dev/enabled: "true"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: demo
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      annotations:
        outrigger.dev/elect: ""
        outrigger.dev/target-constraints: |
          topologySpreadConstraints:
            - topologyKey: outrigger.dev/target
              maxSkew: 1
              whenUnsatisfiable: DoNotSchedule
              labelSelector:
                matchLabels:
                  app: web
    spec:
      containers:
        - name: web
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
