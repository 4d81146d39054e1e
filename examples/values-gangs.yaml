# Chart values for clusters that run gangs. A source that is no target needs only
# podGroupCRD. Run `kubectl outrigger join` afterwards, so that it finds the scheduler.
podGroupCRD: true
scheduler:
  enabled: true
  pluginConfig:
    - name: Coscheduling
      args:
        permitWaitingTimeSeconds: 120
