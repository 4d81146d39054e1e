#!/bin/sh
# Writes the API and CLI references into the directory $1.
set -eu
go run ./hack/apiref charts/outrigger/files/crds/outrigger.dev_*.yaml >"$1/api.md"
go run ./cmd/kubectl-outrigger manual >"$1/cli.md"
