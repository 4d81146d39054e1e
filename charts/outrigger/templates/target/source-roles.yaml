{{- if .Values.target.enabled }}
# What a source may do where it offers pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
rules:
  {{- include "outrigger.offerRules" . | nindent 2 }}
  # What follows its pods. The policy in source-policy.yaml keeps it to its own copies.
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
  {{- if .Values.target.createNamespaces }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  {{- end }}
  # No request has this verb. It is how that policy tells a source from other users.
  - apiGroups: [outrigger.dev]
    resources: [sources]
    verbs: [follow]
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
