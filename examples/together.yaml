# Four pods in one rack, whichever the first lands in, of a target that is
# certified and is not marked for maintenance.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ring
spec:
  replicas: 4
  selector:
    matchLabels:
      app: ring
  template:
    metadata:
      labels:
        app: ring
      annotations:
        outrigger.dev/elect: ""
        outrigger.dev/target-constraints: |
          topology:
            together: [example.com/rack]
            require: [example.com/certified]
            forbid: [example.com/maintenance]
    spec:
      containers:
        - name: main
          image: nginx:1.29
          resources:
            requests:
              cpu: 100m
