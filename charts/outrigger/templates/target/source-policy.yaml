{{- if .Values.target.enabled }}
# RBAC cannot tell a source's copies from this cluster's own objects, so admission does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", networking.k8s.io, resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps, secrets, serviceaccounts, services, ingresses, resourceclaimtemplates, persistentvolumeclaims, namespaces]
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
        request.resource.resource != 'namespaces' || object == null ||
        object.metadata.labels.all(key, key.startsWith('outrigger.dev/source-') || key == 'kubernetes.io/metadata.name')
      message: a source may not label a namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-source") }}
spec:
  policyName: outrigger-source
  validationActions: [Deny]
{{- end }}
