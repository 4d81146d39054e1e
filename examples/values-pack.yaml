# Chart values for a source that fills one cluster before it uses the next:
#
#   helm upgrade outrigger charts/outrigger --namespace outrigger-system --reset-then-reuse-values --values examples/values-pack.yaml
source:
  schedulerConfig:
    profiles:
      - schedulerName: outrigger-proxy
        plugins:
          multiPoint:
            enabled:
              - name: proxy
          filter:
            enabled:
              - name: proxy
        pluginConfig:
          - name: NodeResourcesFit
            args:
              scoringStrategy:
                type: MostAllocated
                resources:
                  - name: cpu
                    weight: 1
                  - name: memory
                    weight: 1
                  - name: nvidia.com/gpu
                    weight: 5
