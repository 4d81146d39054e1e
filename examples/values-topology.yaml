# Chart values for a source that spreads every workload over providers and sites. A
# pod with the annotation `outrigger.dev/profile: together` stays with its peers instead.
source:
  schedulerConfig:
    profiles:
      - schedulerName: outrigger-proxy
        plugins:
          multiPoint:
            enabled:
              - name: proxy
        pluginConfig:
          - name: proxy
            args:
              apiVersion: outrigger.dev/v1alpha1
              kind: ProxyArgs
              topology:
                spread:
                  - {key: example.com/provider, weight: 3}
                  - {key: example.com/site, weight: 2}
                forbid: [example.com/maintenance]
      - schedulerName: together
        plugins:
          multiPoint:
            enabled:
              - name: proxy
        pluginConfig:
          - name: proxy
            args:
              topology:
                together: [example.com/site]
