# Chart values for a target whose GPUs are shared out by a scheduler extender.
# vgpu-target.yaml tells the source about it.
scheduler:
  enabled: true
  # A Secret with the key ca.crt, in the chart's namespace.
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
        - name: nvidia.com/gpumem
          ignoredByScheduler: true
