{{- if .Values.target.enabled }}
# What a source may do where it offers pods. The answer, in the status, is the agent's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
rules:
  - apiGroups: [outrigger.dev]
    resources: [podchaperons]
    verbs: [get, list, watch, create, patch, delete]
---
# What every source may read: the summary, and the agent's heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source-reader") }}
rules:
  - apiGroups: [outrigger.dev]
    resources: [clustersummaries]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [outrigger-agent]
    verbs: [get]
{{- range $role := list "outrigger-source" "outrigger-source-reader" }}
---
# The agent writes the subjects. With no subjects key here, an upgrade keeps them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list $ $role) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
{{- end }}
{{- end }}
