# A pod that waits for a broker to suggest a target. The broker sets the hint, and
# then opens its gate:
#
#   kubectl patch pod hinted --subresource status --type merge --patch '{"status": {"nominatedNodeName": "outrigger-target-2"}}'
#   kubectl patch pod hinted --type merge --patch '{"spec": {"schedulingGates": null}}'
apiVersion: v1
kind: Pod
metadata:
  name: hinted
  annotations:
    outrigger.dev/elect: ""
spec:
  schedulingGates:
    - name: example.com/broker
  containers:
    - name: main
      image: nginx:1.29
