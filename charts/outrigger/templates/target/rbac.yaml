{{- if .Values.target.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "outrigger.clusterMetadata" (list . "outrigger-agent") }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize, pods/ephemeralcontainers, pods/status]
    verbs: [patch]
  # It binds a pod whose author named a node.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # Before it asks a source for an eviction, it debits this cluster's own budget for that pod, if there is one.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [update]
  # The copy of an offered Service leads to its source. A policy in policies.yaml keeps the agent to its own slices.
  - apiGroups: [""]
    resources: [services]
    verbs: [watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [outrigger-agent]
    verbs: [get, list, watch, update]
  # A policy in policies.yaml lets it delete only its copies.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch, delete{{ if not (kindIs "invalid" (.Values.target.copyClasses).maxPriority) }}, create{{ end }}]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch, delete{{ if (.Values.target.copyClasses).runtimeClasses }}, create{{ end }}]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # The summary counts devices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  # The summary tells what a namespace can take back under its quota.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  # Autoscalers say in events whether a node is coming, and kubelets what is wrong.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Their labels say which are open. A policy in policies.yaml keeps the agent to that label,
  # which the upgrade gives to those in use.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  # It sweeps the copies that sources leave behind. That policy keeps it to those, and it deletes no claim.
  {{- include "outrigger.disposableRules" "list, delete" | nindent 2 }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  # A published copy stays as long as its source has access.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [outrigger.dev]
    resources: [podchaperons, sources, clustersources]
    verbs: [get, list, watch]
  - apiGroups: [outrigger.dev]
    resources: [podchaperons/status, podchaperons/finalizers]
    verbs: [update]
  - apiGroups: [outrigger.dev]
    resources: [sources/status, clustersources/status]
    verbs: [update, patch]
  - apiGroups: [outrigger.dev]
    resources: [clustersummaries]
    verbs: [get, list, watch, create, update]
  # A gang's PodGroup follows it. Adding an owner to an object takes the right to delete it.
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, create, patch, delete]
  # A group's nodes are asked for at once.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
  # Cluster Autoscaler's status has the limits of its node groups.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [watch]
  # A pod keeps its Volcano PodGroup only if that exists here.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get]
  # The agent grants sources these roles, through these bindings, and nothing else.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [outrigger-source, outrigger-source-reader, outrigger-source-namespace, outrigger-source-closing]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [outrigger-source, outrigger-source-reader]
    verbs: [list, watch, update]
  # A create can be restricted by name when it is a server-side apply.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [outrigger-source, outrigger-source-closing]
    verbs: [list, watch, create, patch, delete]
---
# `kubectl outrigger join` finds the agent's namespace in this binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "outrigger.clusterMetadata" (list . "outrigger-agent") }}
{{ include "outrigger.bind" (list . "ClusterRole" "outrigger-agent" "outrigger-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "outrigger.metadata" (list . "outrigger-agent") }}
rules:
  {{- include "outrigger.leaderElectionRules" "outrigger-agent" | nindent 2 }}
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [outrigger-agent-tls]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "outrigger.metadata" (list . "outrigger-agent") }}
{{ include "outrigger.bind" (list . "Role" "outrigger-agent" "outrigger-agent") }}
{{- end }}
