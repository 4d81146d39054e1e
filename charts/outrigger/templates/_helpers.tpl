{{/*
A cluster has one release, and the programs find their objects by name, so no
name is derived from the release.
*/}}

{{- define "outrigger.labels" -}}
app.kubernetes.io/name: outrigger
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes a component: proxy, agent or scheduler. */}}
{{- define "outrigger.selector" -}}
app.kubernetes.io/name: outrigger
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "outrigger.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "outrigger.labels" (first .) | nindent 4 }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "outrigger.metadata" -}}
{{ include "outrigger.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* The body of a binding. Takes the root context, a role's kind and name, and a ServiceAccount. */}}
{{- define "outrigger.bind" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 3 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* Takes the name of a Lease. RBAC cannot restrict a create by name. */}}
{{- define "outrigger.leaderElectionRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ . }}]
  verbs: [get, update]
{{- end }}

{{- define "outrigger.schedulerConfig" -}}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- merge (deepCopy .Values.source.schedulerConfig) $header | toYaml -}}
{{- end }}

{{/* What it takes to offer pods to a target, and to reach them there. The answer, in the status, is the agent's. */}}
{{- define "outrigger.offerRules" -}}
- apiGroups: [outrigger.dev]
  resources: [podchaperons]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [pods/exec, pods/attach, pods/portforward]
  verbs: [get, create]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
{{- end }}

{{/* The binding that enforces a ValidatingAdmissionPolicy. Takes the root context and the policy's name. */}}
{{- define "outrigger.enforce" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "outrigger.clusterMetadata" . }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
{{- end }}

{{/* The schema of a ResourceList, whose quantities are not negative. */}}
{{- define "outrigger.quantitiesSchema" -}}
type: object
additionalProperties:
  x-kubernetes-int-or-string: true
  anyOf: [{type: integer}, {type: string}]
  minimum: 0
  maxLength: 64
  pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$'
{{- end }}

{{/* A policy that keeps a program to its own EndpointSlices. Takes the root context and a component. */}}
{{- define "outrigger.slicesPolicy" -}}
{{- $name := printf "outrigger-%s-slices" (last .) -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list (first .) $name) }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [discovery.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [endpointslices]
  matchConditions:
    - name: is-the-{{ last . }}
      expression: request.userInfo.username == 'system:serviceaccount:{{ (first .).Release.Namespace }}:outrigger-{{ last . }}'
  validations:
    - expression: "[object, oldObject].all(o, o == null || o.metadata.?labels['endpointslice.kubernetes.io/managed-by'].orValue('') == '{{ last . }}.outrigger.dev')"
      message: the {{ last . }} may write only the EndpointSlices that it manages
      reason: Forbidden
{{ include "outrigger.enforce" (list (first .) $name) }}
{{- end }}
