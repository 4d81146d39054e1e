---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustertargets.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: ClusterTarget
    listKind: ClusterTargetList
    plural: clustertargets
    singular: clustertarget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterTarget is a cluster that may run the pods of any namespace, or of those that it is kept for. It appears
          as the virtual node outrigger-NAME, which carries this object's labels.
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
          spec:
            description: TargetSpec says how to reach a cluster, and what to expect
              of it.
            properties:
              clusterLabels:
                additionalProperties:
                  description: LabelValue is the value of a label.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                  type: string
                description: |-
                  ClusterLabels are labels of the whole cluster. Its virtual node has them. A pod's
                  own nodeSelector or required affinity on one chooses the cluster, and is left out there.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: each key must be that of a label, such as site or example.com/site
                  rule: self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
              clusterProfile:
                description: ClusterProfile has the address of the cluster, and names
                  a credential plugin.
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
              excludedLabelsRegexp:
                description: |-
                  ExcludedLabelsRegexp keeps labels of the target's nodes off the virtual
                  node. It is matched, unanchored, against "key=value". It may have 8 counts
                  such as {2,5}, each below 100 and none after a group.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: 'must be a regular expression in RE2 syntax that is cheap
                    to compile: printable ASCII, with no Unicode class or quoted text,
                    and at most 8 counts such as {2,5}, each below 100 and none after
                    a group'
                  rule: 'self.matches(r''[)][{][0-9]|[{,][0-9]{3}|([{][0-9].*){9}|[^
                    -~]|\\[pPQ]|\\x[{]'') ? false : ''''.matches(self) || !''''.matches(self)'
              follow:
                description: Follow limits the copies that follow pods to the cluster.
                properties:
                  allowPublishing:
                    description: |-
                      AllowPublishing is false for a cluster in which no copy may be reached from
                      outside, whatever its owner asks. The default is true.
                    type: boolean
                  excludedKeys:
                    description: |-
                      ExcludedKeys are labels and annotations that copies leave out, besides those
                      of the deployment tools that Outrigger knows. A * matches any text.
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9_./*]+$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                type: object
              gangSchedulerName:
                description: |-
                  GangSchedulerName is a scheduler there that binds the pods of a
                  scheduling.x-k8s.io PodGroup together or not at all. Without one, the target
                  takes no such gangs.
                maxLength: 253
                type: string
              ignoredResources:
                description: |-
                  IgnoredResources are resources that the cluster can provide although its
                  nodes do not show them, such as those of a scheduler extender.
                items:
                  description: ResourceName is the name identifying various resources
                    in a ResourceList.
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              kubeconfigSecret:
                description: KubeconfigSecret holds the address of the cluster and
                  inline credentials.
                properties:
                  context:
                    description: Context to use. The default is the kubeconfig's current
                      context.
                    maxLength: 253
                    type: string
                  key:
                    default: config
                    description: Key of the kubeconfig in the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    description: Name of the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: 'Namespace of the Secret: required in a ClusterTarget,
                      forbidden in a Target.'
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              namespaceSelector:
                description: |-
                  NamespaceSelector keeps a ClusterTarget for the namespaces that it chooses. The default is all.
                  Pods that run there stay when it changes.
                properties:
                  matchExpressions:
                    maxItems: 64
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          pattern: ^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    maxProperties: 64
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: each expression needs In or NotIn with values, or Exists
                    or DoesNotExist with none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in (has(e.values) && size(e.values) > 0 ? [''In'',
                    ''NotIn''] : [''Exists'', ''DoesNotExist'']))'
                - message: each key must be that of a label, such as team or example.com/team
                  rule: '!has(self.matchLabels) || self.matchLabels.all(key, key.matches(''^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$''))'
              podNetwork:
                description: |-
                  PodNetwork says whether the source's pods can reach the pods there. The default is
                  Shared, unless its pod ranges overlap those of the source or of another target.
                enum:
                - Shared
                - Separate
                type: string
              podPatch:
                description: PodPatch adapts each new pod to the cluster.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are set on the pod.
                    maxProperties: 64
                    type: object
                  imagePullSecrets:
                    description: ImagePullSecrets, which the cluster must have, are
                      added to the pod's own.
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  images:
                    description: Images moves images to another registry. The first
                      entry that matches counts.
                    items:
                      description: |-
                        ImageRewrite replaces the beginning of an image's full name, in which nginx is
                        docker.io/library/nginx.
                      properties:
                        from:
                          description: From is a registry, or a path in one, such
                            as docker.io.
                          maxLength: 255
                          minLength: 1
                          type: string
                        to:
                          description: To takes its place.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are set on the pod.
                    maxProperties: 64
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector is added to the pod's own.
                    maxProperties: 16
                    type: object
                  priorityClassName:
                    description: PriorityClassName replaces the pod's. An empty one
                      removes it.
                    maxLength: 253
                    type: string
                  resourceNames:
                    description: |-
                      ResourceNames says what the cluster calls some extended resources. Everything in
                      the source, this Target's pools and prices too, goes by the source's names.
                    items:
                      description: ResourceRename is the two names of one extended
                        resource.
                      properties:
                        from:
                          description: From is the name that pods ask for, such as
                            nvidia.com/gpu.
                          maxLength: 128
                          pattern: ^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-_.A-Za-z0-9]*$
                          type: string
                        to:
                          description: To is the name in that cluster.
                          maxLength: 128
                          pattern: ^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-_.A-Za-z0-9]*$
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - from
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: each name may be used once, as a from or as a to
                      rule: self.all(a, self.exists_one(b, b.to == a.to) && !self.exists(b,
                        b.from == a.to))
                  runtimeClassName:
                    description: RuntimeClassName replaces the pod's. An empty one
                      removes it.
                    maxLength: 253
                    type: string
                  tolerations:
                    description: Tolerations are added to the pod's own.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              prices:
                description: |-
                  Prices are those of its nodes. The first that matches a node counts. A pod is kept
                  to the nodes whose price it was placed by.
                items:
                  description: Price is what some nodes of a target cost.
                  properties:
                    nodeSelector:
                      additionalProperties:
                        description: LabelValue is the value of a label.
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                        type: string
                      description: NodeSelector chooses the nodes. The default is
                        all.
                      maxProperties: 8
                      type: object
                      x-kubernetes-validations:
                      - message: each key must be that of a label, such as karpenter.sh/capacity-type
                        rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                    perHour:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        PerHour is the price of one unit of each resource for an hour, such as nvidia.com/gpu: "2.5".
                        The unit of memory and storage is a GiB. Use one currency for the whole fleet.
                      maxProperties: 8
                      minProperties: 1
                      type: object
                      x-kubernetes-validations:
                      - message: a price cannot be negative
                        rule: 'self.all(name, type(self[name]) == int ? self[name]
                          >= 0 : !self[name].startsWith(''-''))'
                      - message: each key must be a resource that a pod can ask for,
                          such as nvidia.com/gpu
                        rule: self.all(name, name in ['cpu', 'memory', 'ephemeral-storage',
                          'pods'] || name.startsWith('hugepages-') || name.contains('/'))
                  required:
                  - perHour
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'a price with no nodeSelector hides those after it: put
                    it last'
                  rule: 'self.filter(p, !has(p.nodeSelector) || size(p.nodeSelector)
                    == 0).size() <= (size(self) > 0 && has(self[size(self) - 1].nodeSelector)
                    && size(self[size(self) - 1].nodeSelector) > 0 ? 0 : 1)'
              scaleUp:
                description: ScaleUp describes the cluster's node autoscaler.
                properties:
                  enabled:
                    description: |-
                      Enabled is false for a cluster that cannot grow: a pod waits there only if
                      its volume or its group is there. The default is true.
                    type: boolean
                  pools:
                    description: |-
                      Pools declares the nodes that the autoscaler can add, so that a pod that
                      needs one comes here first even when the cluster has never had one.
                    items:
                      description: DeclaredPool is a kind of node that a cluster can
                        add.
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
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels of the node.
                          maxProperties: 256
                          type: object
                        maxNodes:
                          description: |-
                            MaxNodes is the most nodes that the pool can have. A group that would need more does not
                            come here. The default is the limit of Cluster Autoscaler's node group of this name, if any.
                          format: int32
                          minimum: 0
                          type: integer
                        name:
                          description: Name tells the pools of one target apart.
                          maxLength: 63
                          minLength: 1
                          type: string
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
                                description: Required. The taint key to be applied
                                  to a node.
                                type: string
                              timeAdded:
                                description: TimeAdded represents the time at which
                                  the taint was added.
                                format: date-time
                                type: string
                              value:
                                description: The taint value corresponding to the
                                  taint key.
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
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: 'a pool''s taint has no time: remove timeAdded'
                        rule: '!has(self.taints) || self.taints.all(t, !has(t.timeAdded))'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  timeout:
                    description: |-
                      Timeout is how long a pod waits here before another target is tried. The
                      default is 15m, or less for an order once it is known how long nodes take.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 15m
                      rule: duration(self) >= duration('1s')
                type: object
              schedulerName:
                description: |-
                  SchedulerName is the scheduler there for pods that name none. The default
                  is the cluster's own.
                maxLength: 253
                type: string
              self:
                description: Self makes this very cluster a target. It needs the agent
                  installed here.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: 'a ClusterTarget must say where its Secret is: set kubeconfigSecret.namespace'
              rule: '!has(self.kubeconfigSecret) || has(self.kubeconfigSecret.__namespace__)'
            - message: 'set exactly one of self: true, kubeconfigSecret and clusterProfile'
              rule: '[has(self.self) && self.self, has(self.kubeconfigSecret), has(self.clusterProfile)].exists_one(set,
                set)'
          status:
            description: TargetStatus is what the source knows of a target.
            properties:
              accelerators:
                description: Accelerators are the models of GPU in its pools, those
                  at zero too.
                items:
                  description: Accelerator is a model of GPU that a target has, or
                    can add.
                  properties:
                    model:
                      description: Model is its name in the annotation outrigger.dev/accelerators.
                      type: string
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: NodeSelector chooses its nodes in that target.
                      type: object
                  required:
                  - model
                  - nodeSelector
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              agentVersion:
                description: AgentVersion is the release of Outrigger in the target.
                type: string
              clusterID:
                description: |-
                  ClusterID is the UID of the target's kube-system namespace. It cannot
                  change while pods run there.
                type: string
              conditions:
                description: |-
                  Conditions holds Ready, which says why a target takes no pods, RejectsPods while it is tried last,
                  PodRangesOverlap while that makes its pod network Separate, and RegexpIgnored while excludedLabelsRegexp is too costly to use.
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
              nodeName:
                description: NodeName is the name of the virtual node.
                type: string
              podRanges:
                description: PodRanges are those in which its pods have had addresses.
                items:
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              poolsAtZero:
                description: PoolsAtZero describes the pools, declared or remembered,
                  that have no node.
                items:
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              roundTrip:
                description: |-
                  RoundTrip is about how long a request to the target takes. It changes only when
                  that has doubled or halved.
                type: string
              scaleUps:
                description: ScaleUps say how it has done in the last week, when it
                  was asked for each kind of node.
                items:
                  description: ScaleUpRecord is how a target has lately done when
                    it was asked for a kind of node.
                  properties:
                    amount:
                      description: Amount is how many of that device one pod takes.
                      format: int64
                      type: integer
                    attempts:
                      description: Attempts are the latest, in order. Pods that waited
                        together are one.
                      items:
                        description: ScaleUpAttempt is one wait for a node, or the
                          loss of one.
                        properties:
                          outcome:
                            description: Outcome is how it ended.
                            type: string
                          seconds:
                            description: Seconds is how long it took.
                            format: int32
                            type: integer
                          time:
                            description: Time is when it ended.
                            format: date-time
                            type: string
                        required:
                        - outcome
                        - time
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    nodeSelector:
                      description: NodeSelector is a label selector.
                      type: string
                    resource:
                      description: Resource is their device, or cpu.
                      type: string
                    timedOutAt:
                      description: TimedOutAt is when an order last came to nothing,
                        with no word of that from the autoscaler.
                      format: date-time
                      type: string
                  required:
                  - attempts
                  - resource
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
