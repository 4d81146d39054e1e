{{/* Generated from internal/copies and proxy/placement/group by make generate. Do not edit. */}}

{{/* RBAC rules that give some verbs on each kind whose copies hold no data of their own. */}}
{{- define "outrigger.disposableRules" -}}
- {apiGroups: [""], resources: [configmaps], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [secrets], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [{{ . }}]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaimtemplates], verbs: [{{ . }}]}
- {apiGroups: [""], resources: [services], verbs: [{{ . }}]}
- {apiGroups: ["networking.k8s.io"], resources: [ingresses], verbs: [{{ . }}]}
- {apiGroups: ["multicluster.x-k8s.io"], resources: [serviceexports], verbs: [{{ . }}]}
- {apiGroups: ["networking.k8s.io"], resources: [networkpolicies], verbs: [{{ . }}]}
- {apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [{{ . }}]}
{{- end }}

{{/* RBAC rules to read the objects that say how large a group is. */}}
{{- define "outrigger.ownerRules" -}}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [get]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [get]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
- {apiGroups: [ray.io], resources: [rayclusters], verbs: [get]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get]}
{{- end }}

{{- define "outrigger.disposableResources" }}configmaps, secrets, serviceaccounts, resourceclaimtemplates, services, ingresses, serviceexports, networkpolicies, poddisruptionbudgets{{ end }}
{{- define "outrigger.followedGroups" }}"", "multicluster.x-k8s.io", "networking.k8s.io", "policy", "resource.k8s.io"{{ end }}
