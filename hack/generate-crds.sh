#!/bin/sh
# Writes the CRDs into the directory $1, and changes what no marker can reach.
set -eu
bin/controller-gen crd paths=./pkg/apis/... output:crd:dir="$1"

# controller-gen's pattern for a quantity admits 1e1.5, which no Go client can decode, and
# 1e999999999, which takes minutes to compare. One such object would stop the controller for every tenant.
for crd in "$1"/*.yaml; do
  sed '/pattern: .*KMGTPE/s/\[eE\].*/[eE](\\+|-)?[0-9]{1,2}))?$/' "$crd" >"$crd.new"
  mv "$crd.new" "$crd"
done

# A LabelSelector has no bounds of its own, and the one scheduler of all tenants evaluates these.
for crd in "$1"/*policies.yaml "$1"/*targets.yaml; do
  awk '
    { print; match($0, /^ */); indent = substr($0, 1, RLENGTH) }
    RLENGTH <= depth && NF { depth = 0 }
    /^ *(pod|target|namespace)Selector:$/ { depth = RLENGTH }
    depth && /^ *matchExpressions:$/ { print indent "  maxItems: 64" }
    depth && /^ *matchLabels:$/ { print indent "  maxProperties: 64" }
  ' "$crd" >"$crd.new"
  mv "$crd.new" "$crd"
done
