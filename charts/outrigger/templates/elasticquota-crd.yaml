{{- if .Values.elasticQuotaCRD }}
# The API of scheduler-plugins' ElasticQuota, for clusters that do not have it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "outrigger.clusterMetadata" (list . "elasticquotas.scheduling.x-k8s.io") }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  names: {kind: ElasticQuota, listKind: ElasticQuotaList, plural: elasticquotas, singular: elasticquota, shortNames: [eq, eqs]}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: ElasticQuota is a namespace's share of the cluster, which others may borrow while it is idle.
          type: object
          properties:
            spec:
              type: object
              properties:
                min:
                  description: What the namespace is guaranteed, and takes back by preemption.
                  {{- include "outrigger.quantitiesSchema" . | nindent 18 }}
                max:
                  description: The most that the namespace's pods may request together.
                  {{- include "outrigger.quantitiesSchema" . | nindent 18 }}
            status:
              type: object
              properties:
                used:
                  description: What the namespace's pods that have a node request together.
                  {{- include "outrigger.quantitiesSchema" . | nindent 18 }}
{{- end }}
