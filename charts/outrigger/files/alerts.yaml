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
      - alert: OutriggerPodsHaveNowhereToGo
        expr: sum by (reason) (outrigger_waiting_pods{reason=~"NoTarget|UnreachableTarget"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods wait with {{ $labels.reason }}. Run `kubectl outrigger explain` on one."
      - alert: OutriggerTargetRefusesPods
        expr: sum by (target) (rate(outrigger_offers_total{outcome=~"Refused|Unanswered"}[15m])) / sum by (target) (rate(outrigger_offers_total[15m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} refuses or ignores most offers."
