{{- define "outrigger.webhook" -}}
admissionReviewVersions: [v1]
clientConfig:
  # The proxy writes caBundle.
  service:
    name: outrigger-webhook
    namespace: {{ .Release.Namespace | quote }}
    path: /elect
    port: 443
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
    scope: Namespaced
# The API server decides this itself, so other pods are untouched while the proxy is down.
matchConditions:
  - name: opted-in
    expression: >-
      has(object.metadata.annotations) &&
      ('outrigger.dev/elect' in object.metadata.annotations ||
      'multicluster.admiralty.io/elect' in object.metadata.annotations)
failurePolicy: Fail
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: 10
{{- end }}

{{- if .Values.source.enabled }}
apiVersion: v1
kind: Service
{{ include "outrigger.metadata" (list . "outrigger-webhook") }}
spec:
  selector:
    {{- include "outrigger.selector" "proxy" | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: webhook
---
# The proxy writes the data. With no data key here, an upgrade keeps it.
apiVersion: v1
kind: Secret
{{ include "outrigger.metadata" (list . "outrigger-webhook-tls") }}
type: Opaque
---
# Webhooks run in name order, and one that was skipped is never reinvoked. This
# name comes after those of webhooks that add the opt-in annotation.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "outrigger.clusterMetadata" (list . "zz-outrigger") }}
webhooks:
  - name: elect.outrigger.dev
    namespaceSelector:
      matchLabels:
        outrigger.dev/enabled: "true"
    {{- include "outrigger.webhook" . | nindent 4 }}
  # A selector cannot say "or", so Admiralty's label has its own entry.
  - name: admiralty.elect.outrigger.dev
    namespaceSelector:
      matchLabels:
        multicluster-scheduler: enabled
      matchExpressions:
        - key: outrigger.dev/enabled
          operator: NotIn
          values: ["true"]
    {{- include "outrigger.webhook" . | nindent 4 }}
{{- end }}
