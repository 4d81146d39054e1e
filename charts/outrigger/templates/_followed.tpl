{{/* Generated from internal/copies by make generate. Do not edit. */}}

{{/* RBAC rules that give some verbs on each kind whose copies hold no data of their own. */}}
{{- define "outrigger.disposableRules" -}}
- {apiGroups: [""], resources: [configmaps], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [secrets], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [{{ . }}]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaimtemplates], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [services], verbs: [{{ . }}]}
- {apiGroups: ["networking.k8s.io"], resources: [ingresses], verbs: [{{ . }}]}
{{- end }}

{{- define "outrigger.disposableResources" }}configmaps, secrets, serviceaccounts, resourceclaimtemplates, services, ingresses{{ end }}
{{- define "outrigger.followedGroups" }}"", "networking.k8s.io", "resource.k8s.io"{{ end }}
