{{- if .Values.scheduler.enabled }}
{{- $values := .Values.scheduler }}
{{- $name := $values.name | default "outrigger-scheduler" }}
{{- $disabled := list }}
{{- $gangs := true }}
{{- range $values.plugins.disabled }}
{{- $plugin := kindIs "string" . | ternary (dict "name" .) . }}
{{- $disabled = append $disabled $plugin }}
{{- $gangs = and $gangs (ne $plugin.name "Coscheduling") }}
{{- end }}
{{- $enabled := list }}
{{- $listed := list }}
{{- range concat $values.plugins.enabled ($gangs | ternary (list "Coscheduling") list) }}
{{- $plugin := kindIs "string" . | ternary (dict "name" .) . }}
{{- if not (has $plugin.name $listed) }}
{{- $enabled = append $enabled $plugin }}
{{- $listed = append $listed $plugin.name }}
{{- end }}
{{- end }}
{{- $profile := dict
  "schedulerName" $name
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
    resources: [podgroups/status, elasticquotas/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-scheduler") }}
{{- if $gangs }}
  annotations:
    # `kubectl outrigger join` makes this the target's gangSchedulerName.
    outrigger.dev/gang-scheduler-name: {{ quote $name }}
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
