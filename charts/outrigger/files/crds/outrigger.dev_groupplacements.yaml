---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: groupplacements.outrigger.dev
spec:
  group: outrigger.dev
  names:
    categories:
    - outrigger
    kind: GroupPlacement
    listKind: GroupPlacementList
    plural: groupplacements
    singular: groupplacement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group.kind
      name: Kind
      type: string
    - jsonPath: .spec.group.name
      name: Group
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GroupPlacement records the one target to which a group of pods is being offered. The proxy
          writes it, and deletes it once no member waits. A PodGroup has an annotation instead.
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
            description: GroupPlacementSpec says where a group is offered, and until
              when.
            properties:
              clusterTier:
                description: ClusterTier is that of its namespace's ClusterPlacementPolicy.
                type: string
              deadline:
                description: Deadline is when the group stops waiting there for nodes.
                format: date-time
                type: string
              group:
                description: Group is in the same namespace.
                properties:
                  kind:
                    description: Kind is that of the controller, such as JobSet.
                    type: string
                  name:
                    description: Name is that of the controller's object.
                    type: string
                  part:
                    description: Part is set where each Job of a JobSet is a group
                      of its own.
                    type: string
                  run:
                    description: Run tells a restart or a revision from the last.
                    type: string
                required:
                - kind
                - name
                type: object
              grows:
                description: Grows says that the target needs new nodes for the group.
                type: boolean
              node:
                description: Node is the target's virtual node.
                type: string
              nodeSelector:
                description: NodeSelector is what those tiers add to the pods' own.
                type: string
              pool:
                description: Pool is the label selector of the model and the price
                  that the group was placed by.
                type: string
              since:
                description: Since is when the target was chosen.
                format: date-time
                type: string
              tier:
                description: Tier is that of the group's PlacementPolicy.
                type: string
            required:
            - deadline
            - group
            - node
            - since
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
