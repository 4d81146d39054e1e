{{/* Takes the root context, a path and a failure policy. */}}
{{- define "outrigger.callProxy" -}}
admissionReviewVersions: [v1]
clientConfig:
  # The proxy writes caBundle.
  service:
    name: outrigger-webhook
    namespace: {{ (first .).Release.Namespace | quote }}
    path: {{ index . 1 }}
    port: 443
failurePolicy: {{ last . }}
sideEffects: None
timeoutSeconds: {{ eq (last .) "Fail" | ternary 10 3 }}
{{- end }}

{{/* Takes a list of operations. */}}
{{- define "outrigger.podRules" -}}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: {{ toJson . }}
    scope: Namespaced
{{- end }}

{{/* Expressions. The API server decides these itself, so other pods are untouched while the proxy is down. */}}
{{- $no := ".trim().lowerAscii() in ['false', 'f', 'no', 'n', 'off', '0', 'disabled', 'never']" }}
{{- $elect := "object.metadata.?annotations['outrigger.dev/elect'].or(object.metadata.?annotations['multicluster.admiralty.io/elect'])" }}
{{- $elected := "object.metadata.?annotations['outrigger.dev/elected'].hasValue()" }}
{{- $eligible := join " && " (list
  (printf "!(%s.orValue('')%s)" $elect $no)
  (printf "object.metadata.?annotations['outrigger.dev/local'].orValue('false')%s" $no)
  "!object.metadata.?annotations['kubernetes.io/config.mirror'].hasValue()"
  "!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind in ['DaemonSet', 'PodChaperon'])") }}
{{- $moved := list }}
{{- range list "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "schedulerName" "nodeName" }}
{{- $moved = append $moved (printf "object.spec.?%s != oldObject.spec.?%s" . .) }}
{{- end }}

{{- /* A selector cannot say "or", so Admiralty's label has its own entries. */}}
{{- $enabled := dict
  "" (list (dict "key" "outrigger.dev/enabled" "operator" "In" "values" (list "true")))
  "admiralty." (list
    (dict "key" "multicluster-scheduler" "operator" "In" "values" (list "enabled"))
    (dict "key" "outrigger.dev/enabled" "operator" "NotIn" "values" (list "true"))) }}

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
  annotations:
    # AKS would rewrite each namespaceSelector, and the next helm upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  {{- range $prefix, $labels := $enabled }}
  - name: {{ $prefix }}elect.outrigger.dev
    namespaceSelector:
      matchExpressions: {{ toJson $labels }}
    {{- include "outrigger.podRules" (list "CREATE") | nindent 4 }}
    matchConditions:
      - name: eligible
        expression: {{ quote $eligible }}
      - name: opted-in-or-copied-from-a-proxy-pod
        expression: >-
          {{ $elect }}.hasValue() ||
          object.spec.?nodeSelector['outrigger.dev/virtual-node'].hasValue() && object.spec.schedulerName != 'default-scheduler'
    reinvocationPolicy: IfNeeded
    {{- include "outrigger.callProxy" (list $ "/elect" "Fail") | nindent 4 }}
  - name: {{ $prefix }}all.elect.outrigger.dev
    namespaceSelector:
      matchLabels:
        outrigger.dev/elect-all: "true"
      # The proxy could never start again if its own pods needed it.
      matchExpressions: {{ append $labels (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list $.Release.Namespace)) | toJson }}
    {{- include "outrigger.podRules" (list "CREATE") | nindent 4 }}
    matchConditions:
      - name: eligible
        expression: {{ quote $eligible }}
    reinvocationPolicy: IfNeeded
    {{- include "outrigger.callProxy" (list $ "/elect-all" "Fail") | nindent 4 }}
  - name: {{ $prefix }}amend.outrigger.dev
    namespaceSelector:
      matchExpressions: {{ toJson $labels }}
    {{- include "outrigger.podRules" (list "UPDATE") | nindent 4 }}
    matchConditions:
      - name: changes-what-the-election-replaced
        expression: {{ printf "%s && (%s)" $elected (join " || " $moved) | quote }}
    {{- include "outrigger.callProxy" (list $ "/amend" "Ignore") | nindent 4 }}
  {{- end }}
  # The one webhook for pods that did not opt in, so it fails open.
  - name: keep-away.outrigger.dev
    {{- include "outrigger.podRules" (list "CREATE" "UPDATE") | nindent 4 }}
    matchConditions:
      - name: is-to-be-scheduled-here
        expression: >-
          (oldObject == null ? !has(object.spec.nodeName) : object.spec.?affinity != oldObject.spec.?affinity) && !{{ $elected }} &&
          !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
      - name: virtual-nodes-would-harm-it
        expression: >-
          object.spec.?topologySpreadConstraints.orValue([]).exists(c, c.?whenUnsatisfiable.orValue('') == 'DoNotSchedule' && c.?nodeTaintsPolicy.orValue('') != 'Honor') ||
          object.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') in ['', 'virtual-kubelet.io/provider'] && t.?effect.orValue('') in ['', 'NoSchedule'])
    reinvocationPolicy: IfNeeded
    {{- include "outrigger.callProxy" (list . "/keep-away" "Ignore") | nindent 4 }}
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
    {{- include "outrigger.callProxy" (list . "/ephemeral" "Fail") | nindent 4 }}
{{- end }}
