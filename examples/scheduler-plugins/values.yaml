# Chart values for a target that ran scheduler-plugins beside a vGPU extender.
# docs/second-scheduler.md has the steps.
podGroupCRD: true
elasticQuotaCRD: true
scheduler:
  enabled: true
  name: scheduler-plugins-scheduler
  plugins:
    enabled: [Coscheduling, CapacityScheduling, NodeResourceTopologyMatch, NodeResourcesAllocatable]
    disabled: [PrioritySort]
  pluginConfig:
    - name: Coscheduling
      args:
        permitWaitingTimeSeconds: 10
  # The rest is for the extender. This is a Secret with the key ca.crt, in the chart's namespace.
  tlsSecret: vgpu-extender-ca
  extenders:
    - urlPrefix: https://vgpu-extender.kube-system.svc
      filterVerb: filter
      bindVerb: bind
      enableHTTPS: true
      tlsConfig:
        caFile: /etc/outrigger-tls/ca.crt
      nodeCacheCapable: true
      httpTimeout: 10s
      managedResources:
        - name: nvidia.com/vgpu
          ignoredByScheduler: true
