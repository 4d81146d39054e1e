---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: podchaperons.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: PodChaperon
    listKind: PodChaperonList
    plural: podchaperons
    shortNames:
    - chaperon
    - chaperons
    singular: podchaperon
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .spec.source.clusterName
      name: Source
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.source.podName
      name: Source-Pod
      priority: 1
      type: string
    - jsonPath: .status.nominatedNodeName
      name: Nominated-Node
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PodChaperon is one offer of one pod to this cluster, and the cluster's answer.
          The source writes the spec and the agent writes the status. It is the
          controller of the pod of the same name.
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
            description: PodChaperonSpec is the offer. What the source has said, it
              cannot take back.
            properties:
              displacedInjections:
                description: |-
                  DisplacedInjections names those that would get this cluster's own objects in place of the source's.
                  The pod is declined unless they are replaced.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              evictionRefusal:
                description: EvictionRefusal is the source's no to the eviction in
                  the status. Its yes is a Stop.
                properties:
                  id:
                    description: ID is that of the request.
                    maxLength: 64
                    type: string
                  message:
                    description: Message is in the words of the source's API server.
                    maxLength: 1024
                    type: string
                required:
                - id
                - message
                type: object
              gang:
                description: Gang is the PodGroup that the pod belongs to. The agent
                  makes a copy of it.
                properties:
                  apiGroup:
                    description: APIGroup says which kind of PodGroup it is.
                    enum:
                    - scheduling.x-k8s.io
                    - scheduling.k8s.io
                    type: string
                  name:
                    description: Name of the PodGroup, in both clusters.
                    maxLength: 253
                    type: string
                  spec:
                    description: Spec of the copy.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiGroup
                - name
                - spec
                type: object
              injections:
                description: Injections are what the source's admission added to the
                  template. This cluster's own replace them.
                items:
                  description: |-
                    Injection describes what an admission webhook adds to a pod for its own cluster's sake, such as
                    a cloud's identity or a mesh's sidecar. In each name, a * matches any text.
                  properties:
                    containers:
                      description: Containers are added by it. A pod with one of them
                        has the injection.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    env:
                      description: Env are the variables that it gives to the pod's
                        own containers.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    identity:
                      description: Identity says that a pod for which it is left out
                        needs another identity.
                      type: boolean
                    marks:
                      description: Marks are the keys of the labels and annotations
                        that it sets.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is for people to read.
                      type: string
                    replacedBy:
                      description: ReplacedBy are volumes of other injections that
                        do the same job.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    sourceOnly:
                      description: SourceOnly says that it cannot work in another
                        cluster, so it is always left out.
                      type: boolean
                    volumes:
                      description: |-
                        Volumes are added by it, with their mounts. If it adds no containers, a pod with one of
                        them has the injection.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodeName:
                description: NodeName is the node that the pod's author named. The
                  agent binds the pod there.
                maxLength: 253
                type: string
              podPatch:
                description: PodPatch is the Target's as it was for the template.
                  It holds for updates too.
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
              priorityClass:
                description: PriorityClass describes the one that the template names,
                  as the source has it.
                properties:
                  globalDefault:
                    description: GlobalDefault says that the pod has it only as the
                      source's default. Where it is missing, the pod gets that cluster's.
                    type: boolean
                  preemptionPolicy:
                    description: PreemptionPolicy is as in a PriorityClass.
                    type: string
                  value:
                    description: Value is the priority.
                    format: int32
                    type: integer
                required:
                - value
                type: object
              provisioning:
                description: Provisioning asks for the nodes of the pod's whole group
                  at once, where the cluster serves ProvisioningRequests.
                properties:
                  name:
                    description: Name is that of the ProvisioningRequest.
                    maxLength: 63
                    pattern: ^outrigger-[a-z0-9]+$
                    type: string
                  pods:
                    description: Pods is how many chaperons have it.
                    format: int32
                    minimum: 1
                    type: integer
                required:
                - name
                - pods
                type: object
              readinessGated:
                description: ReadinessGated says that the proxy pod has readiness
                  gates. The pod gets one, which an update opens.
                type: boolean
              release:
                description: Release is the UID of the one held pod that may be scheduled.
                maxLength: 64
                type: string
              replicas:
                default: 1
                description: Replicas is always 1. A PodDisruptionBudget needs it
                  of each pod's controller.
                enum:
                - 1
                format: int32
                type: integer
              revision:
                description: Revision tells the states of the proxy pod apart that
                  make a difference here.
                maxLength: 64
                type: string
              runtimeClass:
                description: RuntimeClass describes the one that the template names,
                  as the source has it.
                properties:
                  handler:
                    description: Handler is as in a RuntimeClass.
                    maxLength: 63
                    type: string
                  overhead:
                    description: Overhead is a RuntimeClass's. It stays encoded, as
                      the template does.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - handler
                type: object
              source:
                description: Source names the proxy pod.
                properties:
                  clusterName:
                    description: ClusterName is what the source calls itself, for
                      people to read.
                    maxLength: 253
                    type: string
                  podName:
                    description: PodName is the name of the proxy pod.
                    maxLength: 253
                    type: string
                  podUID:
                    description: PodUID is the UID of the proxy pod.
                    maxLength: 64
                    type: string
                required:
                - clusterName
                - podName
                - podUID
                type: object
                x-kubernetes-validations:
                - message: source is immutable
                  rule: self == oldSelf
              stop:
                description: Stop deletes the pod, bound or not.
                properties:
                  gracePeriodSeconds:
                    description: |-
                      GracePeriodSeconds overrides the pod's own grace period. Zero does not wait
                      for the pod's node to confirm its end.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
              template:
                description: |-
                  Template is the pod to run, as a core/v1 PodTemplateSpec. It stays encoded
                  so that one that is malformed is refused alone, and spoils no list.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              underNetworkPolicies:
                description: UnderNetworkPolicies gives the pod the label by which
                  the copies of NetworkPolicies select it.
                type: boolean
              update:
                description: Update holds the parts of the pod that can change, once
                  any has.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              whenFull:
                description: WhenFull says what the agent does when the scheduler
                  finds no node.
                enum:
                - Decline
                - Wait
                type: string
              withdraw:
                description: Withdraw deletes the pod, unless it is already bound.
                type: boolean
            required:
            - source
            - template
            - whenFull
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-validations:
            - message: release cannot change once it is set
              rule: '!has(oldSelf.release) || has(self.release) && self.release ==
                oldSelf.release'
            - message: a withdrawal cannot be undone
              rule: '!has(oldSelf.withdraw) || !oldSelf.withdraw || has(self.withdraw)
                && self.withdraw'
            - message: a stop cannot be undone
              rule: '!has(oldSelf.stop) || has(self.stop)'
            - message: nodeName is immutable
              rule: has(self.nodeName) == has(oldSelf.nodeName) && (!has(self.nodeName)
                || self.nodeName == oldSelf.nodeName)
          status:
            description: PodChaperonStatus is the target's answer.
            properties:
              conditions:
                description: Conditions holds Bound.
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
              events:
                description: Events are the kubelet's latest Normal events about the
                  bound pod, one for each reason and container.
                items:
                  description: Event is a Normal event about a pod.
                  properties:
                    fieldPath:
                      description: FieldPath names the container that it is about,
                        if any.
                      maxLength: 128
                      type: string
                    message:
                      maxLength: 320
                      type: string
                    reason:
                      maxLength: 128
                      type: string
                    time:
                      description: Time is when it was seen.
                      format: date-time
                      type: string
                  required:
                  - message
                  - reason
                  - time
                  type: object
                maxItems: 24
                type: array
                x-kubernetes-list-type: atomic
              eviction:
                description: Eviction asks the source for a permit to evict a pod
                  that is under its disruption budget.
                properties:
                  gracePeriodSeconds:
                    description: GracePeriodSeconds is the eviction's, if it has one.
                    format: int64
                    type: integer
                  id:
                    description: ID tells it from the last.
                    maxLength: 64
                    type: string
                  time:
                    description: Time is when it was made. The agent takes it back
                      after half a minute.
                    format: date-time
                    type: string
                required:
                - id
                - time
                type: object
              message:
                description: |-
                  Message is the cause of the phase, in the words of the scheduler or the
                  API server.
                maxLength: 1024
                type: string
              nodeName:
                description: NodeName is the node that the pod is bound to.
                type: string
              nominatedNodeName:
                description: NominatedNodeName is the node on which the scheduler
                  is making room.
                type: string
              onNewNode:
                description: OnNewNode says that this node was added while the pod
                  waited.
                type: boolean
              phase:
                description: Phase is how far the offer has come.
                enum:
                - Held
                - Waiting
                - Bound
                - Finished
                - Declined
                - Lost
                type: string
              podStatus:
                description: PodStatus is the status of the pod, once it is bound.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podUID:
                description: PodUID is the UID of the one pod that this chaperon speaks
                  for.
                maxLength: 64
                type: string
              reason:
                description: Reason is the cause of the phase, in one word.
                maxLength: 1024
                type: string
              scaleUp:
                description: ScaleUp is the autoscaler's last word on a waiting pod.
                properties:
                  atLimit:
                    description: AtLimit says that no node is coming because the pool
                      is as large as it may be.
                    type: boolean
                  message:
                    description: Message is the event's message.
                    maxLength: 1024
                    type: string
                  outlook:
                    description: Outlook says whether a node is coming.
                    enum:
                    - Scaling
                    - Cannot
                    type: string
                  requested:
                    description: Requested says that this is the answer to a ProvisioningRequest.
                      No scheduler sees the pod meanwhile.
                    type: boolean
                required:
                - outlook
                type: object
              stopsBy:
                description: StopsBy is when the grace period of a bound pod that
                  is being deleted ends.
                format: date-time
                type: string
              underOwnBudget:
                description: UnderOwnBudget is set if the pod is under a disruption
                  budget of this cluster, besides its source's.
                type: boolean
              update:
                description: Update is what became of the spec's.
                properties:
                  applied:
                    description: Applied is what the pod has been given. The next
                      update changes only what differs.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podGeneration:
                    description: PodGeneration is the pod's own generation once it
                      had that.
                    format: int64
                    type: integer
                  refusal:
                    description: Refusal is why the rest was not, in the words of
                      the API server.
                    maxLength: 1024
                    type: string
                  revision:
                    description: Revision is the spec's, when the update was tried.
                    maxLength: 64
                    type: string
                  sourceGeneration:
                    description: SourceGeneration is the proxy pod's latest generation
                      that the pod has been given in full.
                    format: int64
                    type: integer
                required:
                - applied
                - revision
                type: object
              warnings:
                description: Warnings are the latest Warning events about the bound
                  pod, one for each reason.
                items:
                  description: Warning is an event about a pod.
                  properties:
                    message:
                      maxLength: 1024
                      type: string
                    reason:
                      maxLength: 128
                      type: string
                    time:
                      description: Time is when it was seen.
                      format: date-time
                      type: string
                  required:
                  - message
                  - reason
                  - time
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
