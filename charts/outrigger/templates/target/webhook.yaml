{{- if .Values.target.enabled }}
{{- /* An Eviction has none of its pod's labels. Every delegate's name has this form, and few others do. */}}
{{- $mayBeADelegate := "request.name.matches('-[0-9a-f]{10}(-[0-9]+)?$')" }}
apiVersion: v1
kind: Service
{{ include "outrigger.metadata" (list . "outrigger-agent") }}
spec:
  selector:
    {{- include "outrigger.selector" "agent" | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: webhook
---
# The agent writes the data. With no data key here, an upgrade keeps it.
apiVersion: v1
kind: Secret
{{ include "outrigger.metadata" (list . "outrigger-agent-tls") }}
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "outrigger.clusterMetadata" (list . "outrigger-agent") }}
  annotations:
    # AKS would rewrite the namespaceSelector, and the next helm upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  # It asks a delegate's source for a permit. It fails open, so that it never holds up the cluster's own pods.
  - name: evict.outrigger.dev
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
        scope: Namespaced
    matchConditions:
      - name: may-be-a-delegate
        expression: {{ quote $mayBeADelegate }}
    admissionReviewVersions: [v1]
    clientConfig:
      # The agent writes caBundle.
      service:
        name: outrigger-agent
        namespace: {{ .Release.Namespace | quote }}
        path: /evict
        port: 443
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
---
# This fails closed in its place, for just the running pods that need a permit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-eviction") }}
spec:
  # An API server that has yet to list the pods must not refuse to evict the cluster's own.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
  matchConditions:
    - name: may-be-a-delegate
      expression: {{ quote $mayBeADelegate }}
    - name: was-not-judged
      expression: "!object.metadata.?annotations['outrigger.dev/judged'].hasValue()"
  validations:
    - expression: params.metadata.name != request.name || params.status.phase != 'Running' || has(params.metadata.deletionTimestamp)
      message: >-
        the pod is under a disruption budget in its source, and outrigger-agent, which asks that source, does not answer:
        try again once it does, or delete the pod to override the budget
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-eviction") }}
  paramRef:
    selector:
      matchExpressions:
        - {key: outrigger.dev/budget, operator: Exists}
    parameterNotFoundAction: Allow
{{- end }}
