# What kwok does in place of a kubelet. Pods' statuses are strategic patches, which keep other
# writers' conditions, and carry the resourceVersion, so that a stage that comes late does nothing.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-ready
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  steps:
  - patch:
      subresource: status
      type: strategic
      root: status
      template: |
        {{ $now := Now | Quote }}
        conditions:
        {{ range NodeConditions }}
        - type: {{ .type | Quote }}
          status: {{ .status | Quote }}
          reason: {{ .reason | Quote }}
          message: {{ .message | Quote }}
          lastHeartbeatTime: {{ $now }}
          lastTransitionTime: {{ $now }}
        {{ end }}
        {{ if not .status.allocatable }}
        capacity: {cpu: "8", memory: 32Gi, pods: "110"}
        allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
        {{ end }}
        phase: Running
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-start
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Pending]}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Now | Quote }}
        metadata:
          resourceVersion: {{ .metadata.resourceVersion | Quote }}
        status:
          phase: Running
          startTime: {{ $now }}
          hostIP: 192.0.2.1
          hostIPs: [{ip: 192.0.2.1}]
          {{ with PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace }}
          podIP: {{ index . 0 | Quote }}
          podIPs: [{ip: {{ index . 0 | Quote }}}]
          {{ end }}
          conditions:
          {{ range list "PodReadyToStartContainers" "Initialized" "ContainersReady" }}
          - {type: {{ . }}, status: "True", lastTransitionTime: {{ $now }}}
          {{ end }}
          {{ if .spec.readinessGates }}
          - {type: Ready, status: "False", reason: ReadinessGatesNotReady, lastTransitionTime: {{ $now }}}
          {{ else }}
          - {type: Ready, status: "True", lastTransitionTime: {{ $now }}}
          {{ end }}
          initContainerStatuses:
          {{ range .spec.initContainers }}
          - name: {{ .name | Quote }}
            image: {{ .image | Quote }}
            ready: true
            {{ if eq (or .restartPolicy "") "Always" }}
            started: true
            state: {running: {startedAt: {{ $now }}}}
            {{ else }}
            started: false
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
            {{ end }}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ .name | Quote }}
            image: {{ .image | Quote }}
            ready: true
            started: true
            resources: {}
            state: {running: {startedAt: {{ $now }}}}
          {{ end }}
---
# A running pod with readiness gates is Ready while all of them are open.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-gates
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq:
        key: >-
          select(.spec.readinessGates and .status.phase == "Running") | [.status.conditions[] | select(.status == "True") | .type] as $true |
          ([.spec.readinessGates[].conditionType, "ContainersReady"] - $true == []) != (["Ready"] - $true == [])
        operator: In
        values: ["true"]
  weight: 1
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $ready := true }}
        {{ range .status.conditions }}{{ if and (eq .type "Ready") (eq .status "True") }}{{ $ready = false }}{{ end }}{{ end }}
        metadata:
          resourceVersion: {{ .metadata.resourceVersion | Quote }}
        status:
          conditions:
          - type: Ready
            status: {{ ternary "True" "False" $ready | Quote }}
            reason: {{ ternary "" "ReadinessGatesNotReady" $ready | Quote }}
            lastTransitionTime: {{ Now | Quote }}
---
# The containers exit: because their work is done, or on SIGTERM (by default with 143) when the pod is deleted.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-exit
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
    - jq:
        key: >-
          .metadata.deletionTimestamp // (select(.status.phase == "Running") | .metadata |
          .labels["batch.kubernetes.io/job-name"] //
          .annotations["lab.outrigger.dev/run-for"] // .annotations["lab.outrigger.dev/exit-code"])
        operator: Exists
  delay:
    durationFrom:
      jq:
        expression: >-
          .metadata | if .deletionTimestamp
          then .annotations["lab.outrigger.dev/stop-after"] // "0s"
          else .annotations["lab.outrigger.dev/run-for"] // "1s" end
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Now | Quote }}
        {{ $started := or .status.startTime Now | Quote }}
        {{ $code := dig "metadata" "annotations" "lab.outrigger.dev/exit-code" "0" . | atoi }}
        {{ if .metadata.deletionTimestamp }}{{ $code = dig "metadata" "annotations" "lab.outrigger.dev/stop-code" "143" . | atoi }}{{ end }}
        {{ $ok := eq $code 0 }}
        metadata:
          resourceVersion: {{ .metadata.resourceVersion | Quote }}
        status:
          phase: {{ ternary "Succeeded" "Failed" $ok }}
          conditions:
          - {type: PodReadyToStartContainers, status: "False", lastTransitionTime: {{ $now }}}
          {{ range list "ContainersReady" "Ready" }}
          - {type: {{ . }}, status: "False", reason: {{ ternary "PodCompleted" "PodFailed" $ok }}, lastTransitionTime: {{ $now }}}
          {{ end }}
          initContainerStatuses:
          {{ range .spec.initContainers }}
          - name: {{ .name | Quote }}
            image: {{ .image | Quote }}
            ready: false
            started: false
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $started }}, finishedAt: {{ $now }}}}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ .name | Quote }}
            image: {{ .image | Quote }}
            ready: false
            started: false
            state:
              terminated:
                exitCode: {{ $code }}
                reason: {{ ternary "Completed" "Error" $ok }}
                startedAt: {{ $started }}
                finishedAt: {{ $now }}
          {{ end }}
---
# The last step of a graceful deletion. Finalizers are left to their owners.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: '(.metadata.deletionGracePeriodSeconds // 0) > 0', operator: In, values: ["true"]}
    - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  steps:
  - delete: true
---
# A deletion without grace takes the API server two writes. If it dies between them, a kubelet does the second.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-finish-removal
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: '.metadata.deletionGracePeriodSeconds == 0 and (.metadata.finalizers // []) == []', operator: In, values: ["true"]}
    - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  # kwok deletes by name, so it must not race an API server that is about to finish.
  delay: {durationMilliseconds: 5000}
  steps:
  - delete: true
