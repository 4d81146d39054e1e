groups:
  - name: outrigger
    rules:
      # Only the leader has this metric.
      - alert: OutriggerHasNoLeader
        expr: absent(outrigger_waiting_pods)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No proxy is placing pods. Run `kubectl outrigger check`.
      - alert: OutriggerTargetNotReady
        expr: max by (target) (outrigger_target_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} takes no pods. `kubectl outrigger status` says why."
      # The window bridges a change of leader, and of the pod at the head of a line.
      - alert: OutriggerOutOfStock
        expr: sum(max by (pod_namespace) (max_over_time(outrigger_backlog_pods{reason="OutOfStock"}[5m]))) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods wait for nodes that no target has been able to add. `kubectl outrigger queue -A` lists them."
      # What a team has brought on itself, such as its cap, has other reasons.
      - alert: OutriggerPodsHaveNowhereToGo
        expr: sum by (reason) (max by (pod_namespace, reason) (max_over_time(outrigger_backlog_pods{reason=~"NoTarget|UnreachableTarget"}[2m]))) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods wait with {{ $labels.reason }}. Run `kubectl outrigger explain` on one."
      # A target that refuses only one namespace, while pods wait that no target admits, is taken to be right.
      - alert: OutriggerTargetRefusesPods
        expr: |
          sum by (target) (
            rate(outrigger_offers_total{outcome="Unanswered"}[15m])
            or (
              rate(outrigger_offers_total{outcome="Refused"}[15m])
              unless on (target) (
                max by (target) (max_over_time(outrigger_target_refused_namespaces[15m])) == 1
                and on () count(max_over_time(outrigger_backlog_pods{reason="Refused"}[15m])) > 0
              )
            )
          ) / sum by (target) (rate(outrigger_offers_total[15m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} refuses or ignores most offers."
