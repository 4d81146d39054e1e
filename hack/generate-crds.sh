#!/bin/sh
# Writes the CRDs into the directory $1.
#
# controller-gen's pattern for a quantity admits 1e1.5, which no Go client can decode, and
# 1e999999999, which takes minutes to compare. One such object would stop the controller for
# every tenant, and no marker can change that pattern.
set -eu
bin/controller-gen crd paths=./pkg/apis/... output:crd:dir="$1"
for crd in "$1"/*.yaml; do
  sed '/pattern: .*KMGTPE/s/\[eE\].*/[eE](\\+|-)?[0-9]{1,2}))?$/' "$crd" >"$crd.new"
  mv "$crd.new" "$crd"
done
