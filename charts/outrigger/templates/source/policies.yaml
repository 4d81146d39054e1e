{{- if .Values.source.enabled }}
{{- $proxy := printf "system:serviceaccount:%s:outrigger-proxy" .Release.Namespace }}
# A claim's tie is all that leads to its data.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-volume-tie") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [persistentvolumeclaims]
  matchConditions:
    - name: is-not-the-proxy
      expression: request.userInfo.username != '{{ $proxy }}'
    # A tie to a self target, or one that has yet to be migrated, is only the annotation, as the proxy wrote it.
    - name: is-tied
      expression: >-
        oldObject.metadata.?annotations['outrigger.dev/volume-tie'].hasValue() ||
        oldObject.metadata.?annotations['outrigger.dev/volume-node'].hasValue() &&
        !oldObject.spec.?volumeName.orValue('').startsWith('outrigger-stand-in-') &&
        dyn(oldObject.metadata).?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'outrigger-proxy')
  validations:
    - expression: >-
        ['outrigger.dev/volume-tie', 'outrigger.dev/volume-node'].all(key, object.metadata.?annotations[key] == oldObject.metadata.?annotations[key])
      message: >-
        the claim is tied to its volume in a target, so its annotations outrigger.dev/volume-node and outrigger.dev/volume-tie must stay:
        use kubectl apply or edit; to start afresh with an empty volume, delete the claim and create it again
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-volume-tie") }}
---
# A stand-in keeps local pods from starting. A claim that was bound here before it followed has none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-second-volume") }}
spec:
  # An API server that has yet to list the claims must not refuse the pods that never opted in.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: PersistentVolumeClaim}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: >-
        object.metadata.?annotations['outrigger.dev/elected'].hasValue() || params.metadata.?annotations['outrigger.dev/volume'].orValue('') in ['Shared', 'PerCluster'] ||
        !object.spec.?volumes.orValue([]).exists(v, v.?persistentVolumeClaim.claimName.orValue('') == params.metadata.name)
      messageExpression: >-
        'the data of claim ' + params.metadata.name + ' is in another cluster, behind ' + params.metadata.annotations['outrigger.dev/volume-node'] +
        ': give the pod the annotation outrigger.dev/elect, so that it runs there'
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-second-volume") }}
  paramRef:
    selector:
      matchLabels:
        outrigger.dev/second-volume: "true"
    parameterNotFoundAction: Allow
---
# Whoever may create any volume may mount a node's disk.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-stand-in") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [persistentvolumes]
  matchConditions:
    - name: is-the-proxy
      expression: request.userInfo.username == '{{ $proxy }}'
  validations:
    - expression: "[object, oldObject].all(o, o == null || o.spec.?csi.driver.orValue('') == 'stand-in.outrigger.dev')"
      message: the proxy may write only the stand-ins for volumes in targets
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-stand-in") }}
---
# Whoever may create any pod may act as any ServiceAccount, and mount a node's disk.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "outrigger.clusterMetadata" (list . "outrigger-placeholder") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: is-the-proxy
      expression: request.userInfo.username == '{{ $proxy }}'
  validations:
    - expression: >-
        object.metadata.?labels['outrigger.dev/placeholder'].hasValue() && object.metadata.?annotations['outrigger.dev/elected'].hasValue() &&
        object.spec.?serviceAccountName.orValue('default') == 'default' && !object.spec.?automountServiceAccountToken.orValue(true) &&
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        !has(object.spec.nodeName) && !has(object.spec.volumes) && !has(object.spec.initContainers) && size(object.spec.containers) == 1 &&
        object.spec.containers.all(c, c.image == {{ .Values.source.placeholderImage | default "registry.k8s.io/pause:3.10" | toJson }} &&
        !has(c.command) && !has(c.args) && !has(c.ports) && !has(c.lifecycle) && !has(c.startupProbe) && !has(c.livenessProbe) && !has(c.readinessProbe) &&
        !c.?securityContext.allowPrivilegeEscalation.orValue(true) && !c.?securityContext.capabilities.add.hasValue())
      message: "the proxy may create only placeholders, which run source.placeholderImage and nothing else: exempt pods with the label outrigger.dev/placeholder from whatever changes them"
      reason: Forbidden
{{ include "outrigger.enforce" (list . "outrigger-placeholder") }}
{{ include "outrigger.slicesPolicy" (list . "proxy") }}
{{- end }}
