{{- if .Values.source.enabled }}
{{- $config := include "outrigger.schedulerConfig" . }}
{{- $args := list "--config=/etc/outrigger/scheduler.yaml" }}
{{- with .Values.clusterName }}
{{- $args = append $args (printf "--cluster-name=%s" .) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.metadata" (list . "outrigger-proxy") }}
data:
  scheduler.yaml: |
    {{- $config | nindent 4 }}
---
{{ include "outrigger.workload" (dict
  "root" .
  "component" "proxy"
  "values" .Values.source
  "args" $args
  "ports" (list (dict "name" "webhook" "containerPort" 9443))
  "annotations" (dict "checksum/config" (sha256sum $config))
  "configMap" "outrigger-proxy") }}
{{- end }}
