{{- if .Values.target.enabled }}
# What a ClusterSource may do in the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
rules:
  # One watch shows it the answers in all its namespaces.
  - apiGroups: [outrigger.dev]
    resources: [podchaperons]
    verbs: [get, list, watch]
  {{- if .Values.target.createNamespaces }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  {{- end }}
  # No request has this verb. It is how the policies in policies.yaml tell a source from other users.
  - apiGroups: [outrigger.dev]
    resources: [sources]
    verbs: [follow]
---
# What a source may do in a namespace that is open to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source-namespace") }}
rules:
  {{- include "outrigger.offerRules" . | nindent 2 }}
  # What follows its pods. A policy keeps it to its own copies.
  {{- include "outrigger.disposableRules" "get, list, watch, create, update, delete" | nindent 2 }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [outrigger.dev]
    resources: [sources]
    verbs: [follow]
---
# What a ClusterSource may do in a namespace that was closed while its pods ran there. A policy
# keeps it to stopping them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source-closing") }}
rules:
  - apiGroups: [outrigger.dev]
    resources: [podchaperons]
    verbs: [patch, delete]
---
# What every source may read: the summary, the agent's heartbeat, and whether a StorageClass exists.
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
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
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
