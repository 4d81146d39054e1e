{{- if .Values.source.enabled }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
apiVersion: v1
kind: Service
{{ include "outrigger.clusterMetadata" (list . "outrigger-metrics") }}
    app.kubernetes.io/component: metrics
  namespace: {{ .Release.Namespace | quote }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: outrigger
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "outrigger.clusterMetadata" (list . "outrigger") }}
    {{- with $monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels:
      {{- include "outrigger.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "outrigger.clusterMetadata" (list . "outrigger") }}
    {{- with $monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.clusterMetadata" (list . "outrigger-dashboard") }}
    grafana_dashboard: "1"
  namespace: {{ .Release.Namespace | quote }}
data:
  outrigger.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
