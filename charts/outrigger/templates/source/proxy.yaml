{{- if .Values.source.enabled }}
{{- $config := include "outrigger.schedulerConfig" . }}
{{- $args := list "--config=/etc/outrigger/scheduler.yaml" }}
{{- with .Values.clusterName }}
{{- $args = append $args (printf "--cluster-name=%s" .) }}
{{- end }}
{{- with .Values.source.apiServerURL }}
{{- $args = append $args (printf "--api-server-url=%s" .) }}
{{- end }}
{{- $plugins := dict "providers" .Values.source.credentialPlugins | toYaml }}
{{- if .Values.source.credentialPlugins }}
{{- $args = append $args "--credential-plugins=/etc/outrigger/credential-plugins.yaml" }}
{{- end }}
{{- $injections := toYaml .Values.source.injections }}
{{- if .Values.source.injections }}
{{- $args = append $args "--injections=/etc/outrigger/injections.yaml" }}
{{- end }}
{{- $accelerators := toYaml .Values.source.accelerators }}
{{- if .Values.source.accelerators }}
{{- $args = append $args "--accelerators=/etc/outrigger/accelerators.yaml" }}
{{- end }}
{{- with .Values.source.placeholderImage }}
{{- $args = append $args (printf "--placeholder-image=%s" .) }}
{{- end }}
{{- with .Values.source.providerID }}
{{- $args = append $args (printf "--provider-id=%s" .) }}
{{- end }}
{{- $kubelet := .Values.source.kubeletAPI }}
{{- with $kubelet.signerName }}
{{- $args = append $args (printf "--kubelet-signer-name=%s" .) }}
{{- end }}
{{- if $kubelet.clientCA }}
{{- $args = append $args "--kubelet-client-ca-file=/etc/outrigger/kubelet-client-ca.crt" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.metadata" (list . "outrigger-proxy") }}
data:
  scheduler.yaml: |
    {{- $config | nindent 4 }}
  {{- if .Values.source.credentialPlugins }}
  credential-plugins.yaml: |
    {{- $plugins | nindent 4 }}
  {{- end }}
  {{- if .Values.source.injections }}
  injections.yaml: |
    {{- $injections | nindent 4 }}
  {{- end }}
  {{- if .Values.source.accelerators }}
  accelerators.yaml: |
    {{- $accelerators | nindent 4 }}
  {{- end }}
  {{- with $kubelet.clientCA }}
  kubelet-client-ca.crt: {{ quote . }}
  {{- end }}
---
{{ include "outrigger.workload" (dict
  "root" .
  "component" "proxy"
  "values" .Values.source
  "args" $args
  "ports" (list (dict "name" "webhook" "containerPort" 9443) (dict "name" "kubelet" "containerPort" 10250))
  "annotations" (dict "checksum/config" (print $config $plugins $injections $accelerators | sha256sum))
  "configMap" "outrigger-proxy") }}
{{- end }}
