# A model that fills the on-premises GPUs and bursts to a cloud. The ClusterTargets are labelled site=onprem and site=cloud.
# One Service reaches every replica, and drains never take more than one down. docs/serving.md explains it.
apiVersion: v1
kind: Secret
metadata: {name: hf-token}
stringData: {token: replace-me}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model-cache
  annotations: {outrigger.dev/volume: PerCluster}
spec: {accessModes: [ReadWriteMany], storageClassName: nfs, resources: {requests: {storage: 50Gi}}}
---
# The policy comes before the Deployment, as a pod is placed by those that exist at the time.
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: onprem-first}
spec:
  podSelector: {matchLabels: {app: vllm}}
  tiers:
    - {name: onprem, targetSelector: {matchLabels: {site: onprem}}}
    - {name: cloud, targetSelector: {matchLabels: {site: cloud}}, whenFull: Wait}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  replicas: 4
  selector: {matchLabels: {app: vllm}}
  template:
    metadata:
      labels: {app: vllm}
      annotations: {outrigger.dev/elect: ""}
    spec:
      volumes:
        - {name: cache, persistentVolumeClaim: {claimName: model-cache}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.8.5
          env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token, key: token}}}]
          ports: [{containerPort: 8000, name: http}]
          resources: {requests: {cpu: "1"}, limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: cache, mountPath: /root/.cache/huggingface}, {name: shm, mountPath: /dev/shm}]
          livenessProbe: {httpGet: {path: /health, port: 8000}, initialDelaySeconds: 60}
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          # As in one cluster, it must answer until every kube-proxy has heard that it is leaving.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
  annotations: {outrigger.dev/expose: "true"}
spec: {type: LoadBalancer, selector: {app: vllm}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: vllm}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: vllm}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: vllm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: vllm}
  minReplicas: 1
  maxReplicas: 8
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
