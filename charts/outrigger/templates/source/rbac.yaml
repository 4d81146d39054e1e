{{- if .Values.source.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-proxy") }}
rules:
  # The proxy is the scheduler and the kubelet of proxy pods. A policy lets it create only placeholders.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # The upstream spreading plugin watches these.
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [outrigger.dev]
    resources: [clustertargets, targets]
    verbs: [get, list, watch, patch]
  - apiGroups: [outrigger.dev]
    resources: [clustertargets/status, targets/status]
    verbs: [update, patch]
  - apiGroups: [outrigger.dev]
    resources: [clusterplacementpolicies, placementpolicies]
    verbs: [list, watch]
  - apiGroups: [outrigger.dev]
    resources: [clusterplacementpolicies/status, placementpolicies/status]
    verbs: [update]
  # What a namespace's users may know of the fleet.
  - apiGroups: [outrigger.dev]
    resources: [fleetsummaries]
    verbs: [list, watch, create, update, delete]
  # A group's target is recorded in one of these, and its size is read from its owner.
  - apiGroups: [outrigger.dev]
    resources: [groupplacements]
    verbs: [list, watch, create, delete]
  {{- include "outrigger.ownerRules" . | nindent 2 }}
  # A gang's target is recorded on its PodGroup.
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, update]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # What follows a pod. A Target's kubeconfig is in a Secret too.
  {{- include "outrigger.disposableRules" "get, list, watch" | nindent 2 }}
  # A target may copy a pod's classes.
  - apiGroups: [scheduling.k8s.io, node.k8s.io]
    resources: [priorityclasses, runtimeclasses]
    verbs: [list, watch]
  # A ResourceClaim that only a target has gets an empty stand-in.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, create, patch]
  # A claim's target is recorded on it.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update, patch]
  # A claim whose volume is in a target is bound to a stand-in. A policy keeps the proxy to those.
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, create, update, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  # An exposed Service leads to its entries, and an offered one is read. A policy keeps the proxy to writing its own slices.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  # The kubelet API checks its callers.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if .Values.source.credentialPlugins }}
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [get]
  {{- end }}
  {{- if .Values.source.apiServerURL }}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  {{- end }}
  {{- with .Values.source.kubeletAPI }}
  {{- if .signerName }}
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch, create]
  {{- if .approve }}
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [{{ quote .signerName }}]
    verbs: [approve]
  {{- end }}
  {{- end }}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zz-outrigger]
    verbs: [get, list, watch, update]
---
# `kubectl outrigger join` finds the proxy's namespace in this binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-proxy") }}
{{ include "outrigger.bind" (list . "ClusterRole" "outrigger-proxy" "outrigger-proxy") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "outrigger.metadata" (list . "outrigger-proxy") }}
rules:
  {{- include "outrigger.leaderElectionRules" "outrigger-proxy" | nindent 2 }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [outrigger-webhook-tls]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "outrigger.metadata" (list . "outrigger-proxy") }}
{{ include "outrigger.bind" (list . "Role" "outrigger-proxy" "outrigger-proxy") }}
---
# The heartbeats of virtual nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "outrigger.clusterMetadata" (list . "outrigger-node-leases") }}
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-node-leases") }}
  namespace: kube-node-lease
{{ include "outrigger.bind" (list . "Role" "outrigger-node-leases" "outrigger-proxy") }}
{{- if .Values.target.enabled }}
---
# A `self` target has the objects that would follow a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-offers") }}
rules:
  {{- include "outrigger.offerRules" . | nindent 2 }}
{{- range $role := list "outrigger-offers" "outrigger-source-reader" }}
---
# A `self` target needs no Source.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list $ (printf "%s-self" $role)) }}
{{ include "outrigger.bind" (list $ "ClusterRole" $role "outrigger-proxy") }}
{{- end }}
{{- end }}
{{- end }}
