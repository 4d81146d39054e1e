{{- if .Values.podGroupCRD }}
# The API of scheduler-plugins' PodGroup, for clusters that do not have it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "outrigger.clusterMetadata" (list . "podgroups.scheduling.x-k8s.io") }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pg, pgs]}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: PodGroup is a set of pods that start together. They name it in the label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: How many pods must be able to start before any does.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What those pods need together. Outrigger goes by the pods instead.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                scheduleTimeoutSeconds:
                  description: How long a pod keeps its node while it waits for the others.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time}
{{- end }}
