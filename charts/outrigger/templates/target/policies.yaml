{{- if .Values.target.enabled }}
# RBAC cannot tell a source's copies from this cluster's own objects, so admission does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ include "outrigger.followedGroups" . }}]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [{{ include "outrigger.disposableResources" . }}, persistentvolumeclaims, namespaces]
  matchConditions:
    # An administrator has every verb, so also one that no role names.
    - name: is-a-source
      expression: >-
        authorizer.group('outrigger.dev').resource('sources').namespace(request.resource.resource == 'namespaces' ? '' : request.?namespace.orValue('')).check('follow').allowed() &&
        !authorizer.group('outrigger.dev').resource('sources').namespace(request.resource.resource == 'namespaces' ? '' : request.?namespace.orValue('')).check('administer').allowed()
  validations:
    - expression: "[object, oldObject].all(o, o == null || o.metadata.?labels['outrigger.dev/source-id'].hasValue())"
      message: a source may write only the copies that follow its pods, which have the label outrigger.dev/source-id
      reason: Forbidden
    - expression: >-
        object == null || !(request.resource.resource in ['networkpolicies', 'poddisruptionbudgets']) ||
        dyn(object.spec)[?(request.resource.resource == 'networkpolicies' ? 'podSelector' : 'selector')].?matchLabels['outrigger.dev/source-id'].orValue('') ==
        object.metadata.?labels['outrigger.dev/source-id'].orValue('none')
      message: a source's NetworkPolicy or PodDisruptionBudget may select only its own delegates, by the label outrigger.dev/source-id
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'namespaces' || object == null ||
        object.metadata.labels.all(key, key.startsWith('outrigger.dev/source-') || key == 'kubernetes.io/metadata.name')
      message: a source may not label a namespace
      reason: Forbidden
    # The agent opens the namespace to the user that this names.
    - expression: >-
        request.resource.resource != 'namespaces' || object == null ||
        object.metadata.?annotations.orValue({}) == {'outrigger.dev/created-by': request.userInfo.username}
      message: a namespace that a source creates has one annotation, outrigger.dev/created-by, with its user name
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-source") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-source-closing") }}
spec:
  matchConstraints:
    # This spares the chaperons of open namespaces the cost.
    namespaceSelector:
      matchExpressions:
        - {key: outrigger.dev/enabled, operator: NotIn, values: ["true"]}
    resourceRules:
      - apiGroups: [outrigger.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [podchaperons]
  matchConditions:
    - name: is-a-source-that-may-not-offer
      expression: >-
        authorizer.group('outrigger.dev').resource('sources').check('follow').allowed() &&
        !authorizer.group('outrigger.dev').resource('podchaperons').namespace(request.namespace).check('create').allowed()
  validations:
    - expression: >-
        dyn(object.spec).all(field, field in ['stop', 'withdraw', 'evictionRefusal'] || field in dyn(oldObject.spec) && dyn(object.spec)[field] == dyn(oldObject.spec)[field]) &&
        object.metadata.?labels == oldObject.metadata.?labels
      message: the namespace is closed, so a source may only stop its pods there
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-source-closing") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-agent") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ include "outrigger.followedGroups" . }}]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [{{ include "outrigger.disposableResources" . }}]
      - apiGroups: [scheduling.k8s.io, node.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [priorityclasses, runtimeclasses]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [namespaces]
      - apiGroups: ["", autoscaling.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, DELETE]
        resources: [podtemplates, provisioningrequests]
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:outrigger-agent'
  validations:
    - expression: >-
        !(request.resource.resource in ['podtemplates', 'provisioningrequests']) || request.name.startsWith('outrigger-')
      message: the agent may write only the PodTemplates and ProvisioningRequests whose names begin with outrigger-
      reason: Forbidden
    - expression: >-
        request.operation != 'DELETE' || request.resource.resource == 'provisioningrequests' ||
        oldObject.metadata.?labels[request.resource.resource.endsWith('classes') ? 'outrigger.dev/source-id' : 'outrigger.dev/copy-of'].hasValue()
      message: the agent may delete only copies
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || object.metadata.?annotations == oldObject.metadata.?annotations &&
        [object, oldObject].all(o, o.metadata.labels.all(key, key == 'outrigger.dev/enabled' || object.metadata.labels[?key] == oldObject.metadata.labels[?key]))
      message: the agent may change only the label outrigger.dev/enabled of a namespace
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-agent") }}
{{ include "outrigger.slicesPolicy" (list . "agent") }}
{{- end }}
