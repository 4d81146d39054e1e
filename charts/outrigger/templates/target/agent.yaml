{{- if .Values.target.enabled }}
{{ include "outrigger.workload" (dict "root" . "component" "agent" "values" .Values.target) }}
{{- end }}
