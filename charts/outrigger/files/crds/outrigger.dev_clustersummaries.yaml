---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustersummaries.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: ClusterSummary
    listKind: ClusterSummaryList
    plural: clustersummaries
    singular: clustersummary
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.allocatable.cpu
      name: CPU
      type: string
    - jsonPath: .status.free.cpu
      name: Free-CPU
      type: string
    - jsonPath: .status.allocatable.nvidia\.com/gpu
      name: GPUs
      type: string
    - jsonPath: .status.free.nvidia\.com/gpu
      name: Free-GPUs
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterSummary is the agent's account of this cluster's nodes, bounded in
          size. Sources rank targets by it; the cluster's scheduler has the last word.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: ClusterSummaryStatus describes a cluster's real nodes. Virtual
              nodes are left out.
            properties:
              agentLease:
                description: |-
                  AgentLease is the Lease that the agent renews while it works. It is
                  absent when the agent runs without leader election.
                properties:
                  name:
                    description: Name of the Lease.
                    type: string
                  namespace:
                    description: Namespace of the Lease.
                    type: string
                required:
                - name
                - namespace
                type: object
              agentVersion:
                description: AgentVersion is the release of Outrigger that wrote this.
                maxLength: 128
                type: string
              allocatable:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: Allocatable is the sum over the nodes that can take pods.
                type: object
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: Capacity is the sum over all nodes.
                type: object
              cloud:
                description: |-
                  Cloud is the scheme that the nodes' provider IDs share, such as aws, azure or gce,
                  or else "unknown".
                maxLength: 63
                type: string
              clusterID:
                description: ClusterID is the UID of the kube-system namespace.
                type: string
              conditions:
                description: Conditions holds Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              countsDevices:
                description: |-
                  CountsDevices says that the pools have the devices of DRA among their resources, each class as
                  deviceclass.resource.kubernetes.io/NAME.
                type: boolean
              declaredFeatures:
                description: DeclaredFeatures are those that any of the nodes declares.
                items:
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              free:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: Free is the part of Allocatable that no pod has requested.
                type: object
              keepsResourceNames:
                description: KeepsResourceNames says that a chaperon here can hold
                  the resourceNames of its podPatch.
                type: boolean
              kubernetesVersion:
                description: KubernetesVersion is the version of the API server.
                type: string
              labels:
                additionalProperties:
                  type: string
                description: Labels are the node labels that have one value across
                  the cluster.
                type: object
              nodeGroups:
                description: NodeGroups are all that Cluster Autoscaler shows in its
                  status, or none if there are over 64.
                items:
                  description: NodeGroup is a set of like nodes that Cluster Autoscaler
                    can grow.
                  properties:
                    maxNodes:
                      description: MaxNodes is its limit.
                      format: int32
                      type: integer
                    name:
                      description: Name is the last part of its ID.
                      maxLength: 256
                      type: string
                  required:
                  - maxNodes
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: Nodes is the number of nodes that can take pods.
                format: int32
                type: integer
              omittedLabels:
                description: |-
                  OmittedLabels are label keys that the pools leave out, because they tell
                  single nodes apart or would make the summary too large.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              podRanges:
                description: PodRanges are those in which the cluster's pods have
                  had addresses.
                items:
                  maxLength: 43
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              pools:
                description: Pools groups like nodes. A pool with no nodes is one
                  that was seen before.
                items:
                  description: NodePool is a set of nodes of one shape.
                  properties:
                    allocatable:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        Allocatable resources of one node. CPU, memory, ephemeral storage and
                        pods count as plentiful when they are left out.
                      type: object
                    emptySince:
                      description: EmptySince is when the pool's last node left.
                      format: date-time
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels of the node.
                      maxProperties: 256
                      type: object
                    lowestPriority:
                      description: |-
                        LowestPriority is the lowest priority among the pods on those nodes that
                        hold resources, which tells whether preemption could make room.
                      format: int32
                      type: integer
                    nodes:
                      description: Nodes is the number of nodes that can take pods.
                      format: int32
                      type: integer
                    room:
                      description: |-
                        Room is the free room on those nodes, the roomiest first. The last entry
                        may be an average.
                      items:
                        description: NodeRoom is a number of nodes with the same free
                          room.
                        properties:
                          free:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                            description: Free is the room on each.
                            type: object
                          nodes:
                            description: Nodes is how many nodes have this room.
                            format: int32
                            type: integer
                        required:
                        - free
                        - nodes
                        type: object
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                    taints:
                      description: Taints of the node.
                      items:
                        description: |-
                          The node this Taint is attached to has the "effect" on
                          any pod that does not tolerate the Taint.
                        properties:
                          effect:
                            description: |-
                              Required. The effect of the taint on pods
                              that do not tolerate the taint.
                              Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: Required. The taint key to be applied to
                              a node.
                            type: string
                          timeAdded:
                            description: TimeAdded represents the time at which the
                              taint was added.
                            format: date-time
                            type: string
                          value:
                            description: The taint value corresponding to the taint
                              key.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - allocatable
                  - nodes
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              protects:
                description: Protects says that the cluster takes copies of NetworkPolicies
                  and PodDisruptionBudgets, and that the agent asks before an eviction.
                type: boolean
              publicNodes:
                description: PublicNodes says that a node has an external address,
                  so that a node port may be open to anyone.
                type: boolean
              publishingNamespaces:
                description: |-
                  PublishingNamespaces have a published copy, which its source must look after
                  although it may have no pod there.
                items:
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: set
              replacesInjections:
                description: ReplacesInjections says that the agent heeds a chaperon's
                  injections.
                type: boolean
              shares:
                description: Shares are what namespaces can take back from those that
                  borrow under their ElasticQuotas.
                items:
                  description: QuotaShare is the idle part of the min of one namespace's
                    ElasticQuota.
                  properties:
                    key:
                      description: Key is a digest of the cluster's ID and the namespace,
                        so that no source is told the names of other people's.
                      maxLength: 63
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: Resources are all that any quota has a min for.
                      type: object
                  required:
                  - key
                  - resources
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
              sources:
                description: Sources says what each source's delegates request.
                items:
                  description: SourceUsage is what the delegates behind one virtual
                    node request.
                  properties:
                    clusterID:
                      description: ClusterID is the UID of the source's kube-system
                        namespace.
                      type: string
                    nodeName:
                      description: NodeName is the name of the virtual node in that
                        source.
                      type: string
                    requested:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: Requested is the sum of the requests.
                      type: object
                  required:
                  - clusterID
                  - nodeName
                  - requested
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              storageClasses:
                description: StorageClasses are the names of the cluster's, or the
                  first 64 of them.
                items:
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
            required:
            - clusterID
            - kubernetesVersion
            - nodes
            type: object
            x-kubernetes-map-type: atomic
        type: object
        x-kubernetes-validations:
        - message: a cluster has one summary, named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources: {}
