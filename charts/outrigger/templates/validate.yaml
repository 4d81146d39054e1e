{{- if not (or .Values.source.enabled .Values.target.enabled) }}
{{- fail "source.enabled and target.enabled are both false, so there is nothing to install: set one of them to true" }}
{{- end }}
{{- if eq (.Values.scheduler.name | default "") "default-scheduler" }}
{{- fail "scheduler.name is default-scheduler, the name of the cluster's own scheduler: set another" }}
{{- end }}
{{- if and .Values.scheduler.enabled (not .Values.target.enabled) }}
{{- fail "scheduler.enabled adds a scheduler to a target: set target.enabled to true as well" }}
{{- end }}
