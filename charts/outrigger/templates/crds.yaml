{{- /* Helm never upgrades what is in a chart's crds directory, so these are templates. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $side := has $crd.spec.names.kind (list "ClusterTarget" "Target" "ClusterPlacementPolicy" "PlacementPolicy" "GroupPlacement" "FleetSummary") | ternary $.Values.source $.Values.target }}
{{- if $side.enabled }}
{{- $metadata := dict "labels" (include "outrigger.labels" $ | fromYaml) "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
