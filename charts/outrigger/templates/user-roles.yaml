{{- /*
Kubernetes adds these rules to its roles view, edit and admin. None writes a Target, which has the proxy connect to
any address, or a Source, which lets another cluster in. None reads or writes a chaperon: it has the spec of a pod
that may never come to this cluster, and the agent makes a pod of it under its own identity.
*/}}
{{- if .Values.source.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [outrigger.dev]
    resources: [fleetsummaries, groupplacements, placementpolicies, targets]
    verbs: [get, list, watch]
{{- if .Values.source.tenantsWritePolicies }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-edit") }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [outrigger.dev]
    resources: [placementpolicies]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
{{- end }}
{{- if .Values.target.enabled }}
---
# A Source says who has access, as a RoleBinding does, and only admin reads those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-admin") }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [outrigger.dev]
    resources: [sources]
    verbs: [get, list, watch]
{{- end }}
