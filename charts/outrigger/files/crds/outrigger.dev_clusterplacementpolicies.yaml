---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterplacementpolicies.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: ClusterPlacementPolicy
    listKind: ClusterPlacementPolicyList
    plural: clusterplacementpolicies
    singular: clusterplacementpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.summary
      name: Used
      type: string
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterPlacementPolicy is the platform's limit on some namespaces: where their pods may go, and the most
          that they may hold together. A PlacementPolicy can only narrow it. It never moves a pod that runs.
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
            description: ClusterPlacementPolicySpec is the namespaces that a policy
              is for, and their limits.
            properties:
              admitNamespacedTargets:
                description: |-
                  AdmitNamespacedTargets lets a namespace's own Targets into the tiers. Whoever may write
                  a Target chooses its labels, so by default only ClusterTargets are in them.
                type: boolean
              maxPrice:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  MaxPrice is the most to pay for one unit of a resource for an hour. A pod that asks for
                  one of these resources goes nowhere that costs more, or has no price for it.
                maxProperties: 8
                type: object
                x-kubernetes-validations:
                - message: a price cannot be negative
                  rule: 'self.all(name, type(self[name]) == int ? self[name] >= 0
                    : !self[name].startsWith(''-''))'
                - message: each key must be a resource that a pod can ask for, such
                    as nvidia.com/gpu
                  rule: self.all(name, name in ['cpu', 'memory', 'ephemeral-storage',
                    'pods'] || name.startsWith('hugepages-') || name.contains('/'))
              maxResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  MaxResources bounds what the pods of all the namespaces take together, in the whole fleet, under
                  the names that a ResourceQuota uses. If several policies choose a namespace, each one's holds.
                maxProperties: 64
                type: object
              namespaceSelector:
                description: |-
                  NamespaceSelector chooses namespaces. An empty one makes this a default: it is for
                  those that no other policy chooses.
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
              strategy:
                default: Prefer
                description: Strategy says whether a pod may go outside the tiers.
                enum:
                - Prefer
                - Required
                type: string
              tiers:
                description: |-
                  Tiers are as in a PlacementPolicy, and their caps are for all the namespaces together. Without any,
                  every ClusterTarget is allowed. If several policies choose a namespace, the first by name that has tiers gives them.
                items:
                  description: Tier is a set of targets and, optionally, of nodes
                    inside them.
                  properties:
                    maxPods:
                      description: MaxPods bounds the pods in this tier, those that
                        wait or are stopping included.
                      format: int32
                      minimum: 0
                      type: integer
                    maxResources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        MaxResources bounds what those pods take together, under the names that a ResourceQuota
                        uses: cpu, requests.cpu, limits.memory, nvidia.com/gpu, pods.
                      maxProperties: 64
                      type: object
                    name:
                      description: Name tells the tiers of one policy apart.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: NodeSelector is added to the pod's own, in the
                        target.
                      maxProperties: 16
                      type: object
                    targetSelector:
                      description: TargetSelector chooses virtual nodes by their labels.
                        The default is all.
                      properties:
                        matchExpressions:
                          maxItems: 64
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations:
                      - message: must have at most 1024 values in all
                        rule: '!has(self.matchExpressions) || self.matchExpressions.map(e,
                          has(e.values) ? size(e.values) : 0).sum() <= 1024'
                    weight:
                      description: Weight is this tier's share of the pods.
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    whenFull:
                      default: Decline
                      description: |-
                        WhenFull is Wait to give this tier's autoscalers their time before the next
                        tier is tried, or Decline to go on at once.
                      enum:
                      - Decline
                      - Wait
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: give a weight to every tier, or to none
                  rule: self.all(t, has(t.weight)) || self.all(t, !has(t.weight))
              waitForCheaper:
                description: |-
                  WaitForCheaper is how long after its creation a pod passes over a place while a cheaper one may come
                  to have room. The default is not at all.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration in s, m or h, such as 10m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('0s')
            required:
            - namespaceSelector
            type: object
          status:
            description: ClusterPlacementPolicyStatus says how much of each cap is
              in use.
            properties:
              caps:
                description: Caps has an entry for each of maxResources, and then
                  for each cap of a tier.
                items:
                  description: CapStatus is the use of one cap.
                  properties:
                    max:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Max is the cap.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    resource:
                      description: Resource is as in maxResources. A tier's maxPods
                        is shown as pods.
                      type: string
                    tier:
                      description: Tier is empty for a cap on the whole fleet.
                      type: string
                    used:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Used is what the pods take that run, stop, or have
                        a candidate or an offer.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    waiting:
                      description: Waiting is the number of pods that wait behind
                        this cap.
                      format: int32
                      type: integer
                  required:
                  - max
                  - resource
                  - used
                  - waiting
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions holds Ready, which is False for a policy that
                  is malformed.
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
              namespaces:
                description: Namespaces is the number of enabled namespaces that the
                  policy applies to.
                format: int32
                type: integer
              summary:
                description: Summary is the caps' use in one line, for people to read.
                type: string
              waiting:
                description: Waiting is the number of pods that wait behind any of
                  the caps.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
