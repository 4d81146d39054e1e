{{- if not (or .Values.source.enabled .Values.target.enabled) }}
{{- fail "source.enabled and target.enabled are both false, so there is nothing to install: set one of them to true" }}
{{- end }}
