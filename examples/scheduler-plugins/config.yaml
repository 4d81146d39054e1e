# The same profile as in values.yaml, for `outrigger scheduler --config`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: scheduler-plugins-scheduler
    plugins:
      multiPoint:
        enabled: [{name: Coscheduling}, {name: CapacityScheduling}, {name: NodeResourceTopologyMatch}, {name: NodeResourcesAllocatable}]
        disabled: [{name: PrioritySort}]
    pluginConfig:
      - {name: Coscheduling, args: {permitWaitingTimeSeconds: 10}}
