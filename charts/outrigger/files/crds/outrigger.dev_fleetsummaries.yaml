---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: fleetsummaries.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: FleetSummary
    listKind: FleetSummaryList
    plural: fleetsummaries
    singular: fleetsummary
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FleetSummary is what the users of one namespace may know of the fleet: their targets, their caps, and
          how many pods of others are ahead of theirs. The proxy writes it, and never decides by it.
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
            description: FleetSummaryStatus names no other namespace, and none of
              its objects.
            properties:
              lines:
                description: Lines are those in which pods of both this and other
                  namespaces wait.
                items:
                  description: LineSummary counts the pods of other namespaces that
                    wait for one kind of node.
                  properties:
                    line:
                      description: Line is as in the condition outrigger.dev/Waiting
                        of the pods in it.
                      type: string
                    marks:
                      description: |-
                        Marks are in the line's order. A pod of this namespace has the number of the first mark that is
                        not before it. One that comes after the last has all the others ahead.
                      items:
                        description: LineMark is the place in line of one of this
                          namespace's pods.
                        properties:
                          created:
                            description: Created is when it was created.
                            format: date-time
                            type: string
                          othersAhead:
                            description: OthersAhead is the number of other namespaces'
                              pods before it.
                            format: int32
                            type: integer
                          pod:
                            description: Pod is its name.
                            type: string
                          priority:
                            description: Priority is its priority.
                            format: int32
                            type: integer
                        required:
                        - created
                        - othersAhead
                        - pod
                        - priority
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    others:
                      description: Others is the number of those pods.
                      format: int32
                      type: integer
                    truncated:
                      description: Truncated says that there were too many marks,
                        so pods after the last may have fewer ahead.
                      type: boolean
                  required:
                  - line
                  - others
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              policies:
                description: Policies are the ClusterPlacementPolicies that apply
                  to the namespace.
                items:
                  description: PolicySummary is the use of a ClusterPlacementPolicy's
                    caps, by all its namespaces together.
                  properties:
                    caps:
                      description: Caps are as in its status.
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
                            description: Resource is as in maxResources. A tier's
                              maxPods is shown as pods.
                            type: string
                          tier:
                            description: Tier is empty for a cap on the whole fleet.
                            type: string
                          used:
                            anyOf:
                            - type: integer
                            - type: string
                            description: Used is what the pods take that run, stop,
                              or have a candidate or an offer.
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
                    name:
                      description: Name is the policy's.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              targets:
                description: Targets are those that the namespace may use, or still
                  has pods in.
                items:
                  description: TargetSummary is whether a target takes pods.
                  properties:
                    cordoned:
                      description: Cordoned says that its virtual node is cordoned.
                      type: boolean
                    disallowed:
                      description: Disallowed says that the namespace may send no
                        pods there.
                      type: boolean
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are the target's own and its clusterLabels,
                        by which a tier or a pod can choose it.
                      type: object
                    name:
                      description: Name is that of a ClusterTarget, or NAMESPACE/NAME
                        for a Target.
                      type: string
                    node:
                      description: Node is its virtual node.
                      type: string
                    ready:
                      description: Ready is its condition of that name.
                      type: boolean
                    reason:
                      description: Reason is that condition's.
                      type: string
                    silentSince:
                      description: SilentSince is when its virtual node was tainted
                        as unreachable.
                      format: date-time
                      type: string
                  required:
                  - name
                  - node
                  - ready
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
    served: true
    storage: true
