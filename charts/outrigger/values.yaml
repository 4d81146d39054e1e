# What this source calls itself in its targets, for people to read.
clusterName: ""

image:
  # Where you pushed the image built from the Dockerfile.
  repository: registry.example.com/outrigger
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For example: [{name: registry-login}]
imagePullSecrets: []

# Variables for every program, as in a container. For traces:
# [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.monitoring:4318"}]
env: []

# For a source. The first two need the Prometheus Operator, and the third is a
# ConfigMap for Grafana's sidecar.
monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  # Labels by which your Prometheus selects the first two.
  labels: {}

# A source is a cluster where users create pods. It runs outrigger-proxy.
source:
  enabled: true
  replicas: 2
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
  nodeSelector: {}
  tolerations: []
  # When this is empty, the replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}
  extraArgs: []

  # Let the roles edit and admin write PlacementPolicies. Turn it off while those hold limits that a team must not change.
  tenantsWritePolicies: true

  # This cluster's API server as pods in targets reach it, such as https://hub.example.com.
  # It lets a pod with the annotation outrigger.dev/source-api talk to it.
  apiServerURL: ""

  # Exec plugins that ClusterTargets and ClusterProfiles may use. Add the programs to the image.
  # docs/clouds.md has one for each cloud.
  credentialPlugins: []

  # The provider ID of virtual nodes, in which {node} is the node's name, or "none". The default has
  # the form of this cluster's own nodes', which its autoscaler expects.
  providerID: ""

  # What this cluster's admission adds to pods for its own sake, beyond the clouds' identities, Istio and Linkerd.
  # For example: [{name: Vault, containers: [vault-agent*], volumes: [vault-secrets], marks: [vault.hashicorp.com/agent-inject-status]}]
  injections: []

  # Models of GPU for the annotation outrigger.dev/accelerators, beyond those that are known.
  # For example: [{name: RTX4090, nodes: [{nvidia.com/gpu.product: NVIDIA-GeForce-RTX-4090}]}]
  accelerators: []

  # The image of the pods that hold room for those that are to move. The default is Kubernetes' pause.
  placeholderImage: ""

  # The endpoint behind kubectl logs, exec and top.
  kubeletAPI:
    # With none, its certificate is self-signed. An API server that checks kubelets'
    # certificates needs kubernetes.io/kubelet-serving, or on EKS beta.eks.amazonaws.com/app-serving.
    signerName: ""
    # Let the proxy approve its own requests to that signer.
    approve: true
    # The authority of the API server's kubelet client certificate, as PEM, if that is not the cluster's client CA.
    clientCA: ""

  # A KubeSchedulerConfiguration; apiVersion and kind may be left out. The
  # first profile places every pod that does not name another.
  schedulerConfig:
    # Virtual nodes are few, and quicker to judge than to hand to other threads.
    parallelism: 1
    profiles:
      - schedulerName: outrigger-proxy
        plugins:
          multiPoint:
            enabled:
              - name: proxy
          # Listed again so that it runs before NodeResourcesFit.
          filter:
            enabled:
              - name: proxy
        pluginConfig:
          - name: NodeResourcesFit
            args:
              scoringStrategy:
                # LeastAllocated spreads pods over targets; MostAllocated packs them.
                type: LeastAllocated
                resources:
                  - name: cpu
                    weight: 1
                  - name: memory
                    weight: 1
                  - name: nvidia.com/gpu
                    weight: 5

# A target is a cluster that runs pods for sources. It runs outrigger-agent.
target:
  enabled: true
  replicas: 2
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
  nodeSelector: {}
  tolerations: []
  # When this is empty, the replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}
  extraArgs: []

  # Let a ClusterSource create a pod's namespace if it is missing. That namespace is open to it alone.
  createNamespaces: false

  # Let the agent copy a pod's classes from its source, if this cluster has none of that name.
  copyClasses:
    # PriorityClasses up to this value, or none if it is null.
    maxPriority: null
    runtimeClasses: false

# A second scheduler for a target, beside the cluster's own: upstream's, with plugins
# for gangs, elastic quotas, NUMA and node sizes.
scheduler:
  enabled: false
  # The schedulerName that it answers to.
  name: outrigger-scheduler
  replicas: 2
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
  nodeSelector: {}
  tolerations: []
  # When this is empty, the replicas prefer different nodes.
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}
  extraArgs: []

  # Plugins to add to, and take from, upstream's defaults and Coscheduling: each a name,
  # or a name and a weight. The others of its own are CapacityScheduling,
  # NodeResourceTopologyMatch and NodeResourcesAllocatable.
  plugins:
    enabled: []
    disabled: []
  # These two are as in a KubeSchedulerConfiguration. For example:
  # [{name: Coscheduling, args: {permitWaitingTimeSeconds: 120}}]
  pluginConfig: []
  extenders: []
  # A Secret to mount at /etc/outrigger-tls, for the files in an extender's tlsConfig.
  tlsSecret: ""

# Install the CRD of scheduler-plugins' PodGroup. Gangs need it in the source and in
# the target. Leave this off where something else installs it.
podGroupCRD: false
# Install the CRD of scheduler-plugins' ElasticQuota, which CapacityScheduling needs in the target.
elasticQuotaCRD: false
