{{- if .Values.scheduler.enabled }}
{{- $values := .Values.scheduler }}
{{- $gangs := not (has "Coscheduling" $values.plugins.disabled) }}
{{- $enabled := list }}
{{- range concat $values.plugins.enabled ($gangs | ternary (list "Coscheduling") list) | uniq }}
{{- $enabled = append $enabled (dict "name" .) }}
{{- end }}
{{- $disabled := list }}
{{- range $values.plugins.disabled }}
{{- $disabled = append $disabled (dict "name" .) }}
{{- end }}
{{- $profile := dict
  "schedulerName" "outrigger-scheduler"
  "plugins" (dict "multiPoint" (dict "enabled" $enabled "disabled" $disabled))
  "pluginConfig" $values.pluginConfig }}
{{- $config := dict
  "apiVersion" "kubescheduler.config.k8s.io/v1"
  "kind" "KubeSchedulerConfiguration"
  "profiles" (list $profile)
  "extenders" $values.extenders | toYaml }}
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.metadata" (list . "outrigger-scheduler") }}
data:
  scheduler.yaml: |
    {{- $config | nindent 4 }}
---
{{ include "outrigger.workload" (dict
  "root" .
  "component" "scheduler"
  "values" $values
  "args" (list "--config=/etc/outrigger/scheduler.yaml")
  "annotations" (dict "checksum/config" (sha256sum $config))
  "configMap" "outrigger-scheduler"
  "secret" $values.tlsSecret) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-scheduler") }}
rules:
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-scheduler") }}
{{- if $gangs }}
  annotations:
    # `kubectl outrigger join` makes this the target's gangSchedulerName.
    outrigger.dev/gang-scheduler-name: outrigger-scheduler
{{- end }}
{{ include "outrigger.bind" (list . "ClusterRole" "outrigger-scheduler" "outrigger-scheduler") }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
# What the cluster's own scheduler may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list $ (printf "outrigger-%s" .)) }}
{{ include "outrigger.bind" (list $ "ClusterRole" (printf "system:%s" .) "outrigger-scheduler") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "outrigger.metadata" (list . "outrigger-scheduler") }}
rules:
  {{- include "outrigger.leaderElectionRules" "outrigger-scheduler" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "outrigger.metadata" (list . "outrigger-scheduler") }}
{{ include "outrigger.bind" (list . "Role" "outrigger-scheduler" "outrigger-scheduler") }}
{{- end }}
