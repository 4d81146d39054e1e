{{- if .Values.target.enabled }}
{{- $args := list }}
{{- if not (kindIs "invalid" (.Values.target.copyClasses).maxPriority) }}
{{- $args = append $args (printf "--copy-priority-classes-up-to=%d" (int64 (.Values.target.copyClasses).maxPriority)) }}
{{- end }}
{{- if (.Values.target.copyClasses).runtimeClasses }}
{{- $args = append $args "--copy-runtime-classes" }}
{{- end }}
{{ include "outrigger.workload" (dict "root" . "component" "agent" "values" .Values.target "args" $args "ports" (list (dict "name" "webhook" "containerPort" 9443))) }}
{{- end }}
