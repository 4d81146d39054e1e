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
# A malformed namespaceSelector would choose the wrong teams, so its labels are checked too.
for crd in "$1"/*policies.yaml "$1"/*targets.yaml; do
  awk -v name='[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?' '
    { print; match($0, /^ */); indent = substr($0, 1, RLENGTH) }
    RLENGTH <= depth && NF { depth = 0 }
    /^ *(pod|target|namespace)Selector:$/ { depth = RLENGTH; checked = /namespace/ }
    depth && /^ *matchExpressions:$/ { print indent "  maxItems: 64" }
    depth && /^ *matchLabels:$/ { print indent "  maxProperties: 64" }
    depth && checked && (/^ *additionalProperties:$/ || /^ *items:$/ && inValues) { print indent "  pattern: ^(" name ")?$" }
    depth && checked && /^ *key:$/ { print indent "  pattern: ^([a-z0-9][-.a-z0-9]*/)?" name "$" }
    /^ *(values|matchExpressions):$/ { inValues = /values/ }
  ' "$crd" >"$crd.new"
  mv "$crd.new" "$crd"
done
