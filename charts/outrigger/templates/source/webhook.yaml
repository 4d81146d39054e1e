{{/* Takes the root context and a path. */}}
{{- define "outrigger.callProxy" -}}
admissionReviewVersions: [v1]
clientConfig:
  # The proxy writes caBundle.
  service:
    name: outrigger-webhook
    namespace: {{ (first .).Release.Namespace | quote }}
    path: {{ index . 1 }}
    port: 443
failurePolicy: Fail
sideEffects: None
timeoutSeconds: 10
{{- end }}

{{- define "outrigger.webhook" -}}
{{ include "outrigger.callProxy" (list . "/elect") }}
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
      !(object.metadata.?annotations['outrigger.dev/elect'].or(object.metadata.?annotations['multicluster.admiralty.io/elect'])
      .orValue('false').trim().lowerAscii() in ['false', 'f', 'no', 'n', 'off', '0', 'disabled', 'never'])
reinvocationPolicy: IfNeeded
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
  # Only the claims of proxy pods' generic ephemeral volumes have this label.
  - name: ephemeral.outrigger.dev
    objectSelector:
      matchLabels:
        outrigger.dev/provisioned-in-target: "true"
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        operations: [CREATE]
        scope: Namespaced
    {{- include "outrigger.callProxy" (list . "/ephemeral") | nindent 4 }}
{{- end }}
