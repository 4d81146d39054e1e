# A Deployment and its canary spread as one: over providers first, then sites, then
# power feeds. Each label may be on the targets, or on their nodes:
#
#   kubectl label clustertarget target-1 example.com/provider=a example.com/site=a1
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: shop
      track: main
  template:
    metadata:
      labels:
        app: shop
        track: main
      annotations:
        outrigger.dev/elect: ""
        outrigger.dev/target-constraints: |
          topology:
            peers: {service: shop}
            spread:
              - {key: example.com/provider, weight: 3}
              - {key: example.com/site, weight: 2}
              - {key: example.com/power-feed, weight: 1}
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-canary
spec:
  replicas: 1
  selector:
    matchLabels:
      app: shop
      track: canary
  template:
    metadata:
      labels:
        app: shop
        track: canary
      annotations:
        outrigger.dev/elect: ""
        outrigger.dev/target-constraints: |
          topology:
            peers: {service: shop}
            spread:
              - {key: example.com/provider, weight: 3}
              - {key: example.com/site, weight: 2}
              - {key: example.com/power-feed, weight: 1}
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
