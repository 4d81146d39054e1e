# All but the end-to-end tests need only Go and make. `make help` lists the targets.

MODULE  := outrigger.dev/outrigger
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE   ?= outrigger:$(VERSION)
LAB_DIR ?= .lab
TARGETS ?= 3
CRD_DIR := charts/outrigger/files/crds
FOLLOWED := charts/outrigger/templates/_followed.tpl

# Builds and tests share one set of compiler flags, so Kubernetes is compiled once.
export CGO_ENABLED := 0

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:

# $(call compile,WHAT,COMMAND) runs COMMAND, and shows every ten seconds that it is still at work.
define compile
@echo "Compiling $(1)"; \
( trap 'kill $$nap 2>/dev/null; exit' TERM; seconds=0; \
  while :; do \
    sleep 10 >/dev/null 2>&1 & nap=$$!; wait $$nap; seconds=$$((seconds + 10)); \
    kill -0 $$$$ 2>/dev/null || exit; echo "  still compiling $(1) ($${seconds}s)"; \
  done ) & ticker=$$!; \
trap 'kill $$ticker 2>/dev/null' EXIT; trap 'exit 130' INT TERM; \
$(2)
endef

##@ Build

KUBE_BINARIES := bin/kube-apiserver bin/kube-controller-manager bin/kube-scheduler bin/kubectl
LAB_BINARIES  := bin/etcd $(KUBE_BINARIES) bin/kwok bin/helm

$(KUBE_BINARIES): PACKAGE = k8s.io/kubernetes/cmd/$(@F)
bin/etcd: PACKAGE = go.etcd.io/etcd/server/v3
bin/kwok: PACKAGE = sigs.k8s.io/kwok/cmd/kwok
bin/helm: PACKAGE = helm.sh/helm/v4/cmd/helm

# Without these flags a Kubernetes binary reports v0.0.0, which kubectl and Helm refuse.
KUBE_VERSION := $(shell go list -m -f '{{.Version}}' k8s.io/kubernetes)
KUBE_NUMBERS := $(subst ., ,$(KUBE_VERSION:v%=%))
LDFLAGS := -s -w $(foreach package,k8s.io/component-base/version k8s.io/client-go/pkg/version, \
	-X $(package).gitVersion=$(KUBE_VERSION) \
	-X $(package).gitMajor=$(word 1,$(KUBE_NUMBERS)) \
	-X $(package).gitMinor=$(word 2,$(KUBE_NUMBERS)))

.PHONY: build
build: $(LAB_BINARIES) ## Build Outrigger, its kubectl plugin and the lab into bin/
	$(call compile,Outrigger and the lab,go build -ldflags '$(LDFLAGS) -X $(MODULE)/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...)

# Go leaves a current binary alone, so its time is set here.
$(LAB_BINARIES): go.mod go.sum | first-build-notice
	$(call compile,$(@F),go build -ldflags '$(LDFLAGS)' -o $@ $(PACKAGE) && touch $@)

.PHONY: first-build-notice
first-build-notice:
	@test -x bin/kube-apiserver || echo "The lab runs real Kubernetes, built from source. That takes about 14 minutes, once."

bin/controller-gen: PACKAGE = sigs.k8s.io/controller-tools/cmd/controller-gen
bin/golangci-lint: PACKAGE = github.com/golangci/golangci-lint/v2/cmd/golangci-lint
bin/karpenter bin/metrics-server: PACKAGE = .
bin/karpenter: hack/tools/karpenter/main.go
bin/metrics-server: hack/tools/metrics-server/main.go

bin/controller-gen bin/golangci-lint bin/karpenter bin/metrics-server: bin/%: hack/tools/%/go.mod hack/tools/%/go.sum
	$(call compile,$*,go build -C hack/tools/$* -o '$(CURDIR)/$@' $(PACKAGE) && touch $@)

WORKLOAD_CONTROLLERS := bin/jobset bin/lws bin/kueue bin/kuberay

bin/jobset: PACKAGE = sigs.k8s.io/jobset
bin/lws: PACKAGE = sigs.k8s.io/lws/cmd
bin/kueue: PACKAGE = ./kueue
bin/kuberay: PACKAGE = github.com/ray-project/kuberay/ray-operator
bin/kueue: hack/tools/workloads/kueue/main.go

$(WORKLOAD_CONTROLLERS): hack/tools/workloads/go.mod hack/tools/workloads/go.sum
	$(call compile,$(@F),go build -C hack/tools/workloads -ldflags '-s -w' -o '$(CURDIR)/$@' $(PACKAGE) && touch $@)

.PHONY: image
image: ## Build the container image with Docker; IMAGE names it
	docker build --build-arg VERSION=$(VERSION) -t $(IMAGE) .

.PHONY: image-archive
image-archive: build ## Write the same image to bin/outrigger-image.tar, without Docker
	go run ./hack/image --binary bin/outrigger --tag $(IMAGE) --output bin/outrigger-image.tar

DIST        ?= dist
PLATFORMS   ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
RELEASE_URL ?= https://example.com/outrigger/$(VERSION)

.PHONY: release
release: bin/helm ## Write the plugin's archives, the images, the chart and a krew manifest to DIST
	@VERSION='$(VERSION)' DIST='$(DIST)' PLATFORMS='$(PLATFORMS)' RELEASE_URL='$(RELEASE_URL)' MODULE=$(MODULE) LDFLAGS='$(LDFLAGS)' hack/release.sh

##@ Try

.PHONY: demo
demo: build ## Run a GPU Job in one of three clusters that have no GPU yet
	@bin/lab demo

.PHONY: lab
lab: build ## Start a source and TARGETS targets in LAB_DIR, and leave them up
	@bin/lab up --dir '$(LAB_DIR)' --targets $(TARGETS)

.PHONY: lab-down
lab-down: ## Stop the clusters that `make lab` started
	@bin/lab down --dir '$(LAB_DIR)'

##@ Develop

.PHONY: test
test: build ## Run the unit tests, then the suites that use the lab
	go test $$(go list ./... | grep -v '^$(MODULE)/test/')
	go test -count=1 -timeout 40m -p 2 $$(go list ./test/... | grep -v '^$(MODULE)/test/e2e')

E2E_TEST := go test -count=1 -timeout 20m -p 1

# The commit of the last release, from which every later one must upgrade.
RELEASED := 76cacbbdac6e221e75b8f2107b48731fc8e6f9a6

.PHONY: e2e e2e-upgrade e2e-karpenter e2e-workloads e2e-skew e2e-containers
e2e: e2e-upgrade e2e-karpenter e2e-workloads e2e-skew e2e-containers ## Run all five of the following; docs/e2e.md says what they need

e2e-upgrade: build released ## Upgrade a busy fleet from the last release, and compare their interfaces
	$(E2E_TEST) ./test/e2e/upgrade -released '$(CURDIR)/bin/released-$(RELEASED)'

.PHONY: released
released: bin/released-$(RELEASED)

bin/released-%:
	@git cat-file -e $* 2>/dev/null || git fetch --quiet origin $* || { \
	  echo "This needs the released commit, $*: run it in a clone with the whole history."; exit 1; }
	rm -rf $@.partial && mkdir -p $@.partial && git archive $* | tar -x -C $@.partial
	$(call compile,the last release,go build -C $@.partial -buildvcs=false -ldflags '$(LDFLAGS) -X $(MODULE)/internal/version.Version=released' -o bin/ ./cmd/outrigger ./cmd/kubectl-outrigger)
	mv $@.partial $@

e2e-karpenter: build bin/karpenter ## Test with a real autoscaler, Karpenter
	$(E2E_TEST) ./test/e2e

e2e-workloads: build $(WORKLOAD_CONTROLLERS) ## Test with the real JobSet, LeaderWorkerSet, Kueue and KubeRay
	$(E2E_TEST) ./test/e2e/workloads

e2e-skew: bin/kubernetes-1.30 bin/kubernetes-1.34 build ## Test with older releases of Kubernetes
	$(E2E_TEST) ./test/e2e/skew

e2e-containers: bin/kubernetes-1.34 build bin/metrics-server ## Test with real kubelets, kube-proxy, the image and Helm; needs root
	$(E2E_TEST) ./test/e2e/containers ./test/e2e/traffic ./test/e2e/install

SPECS      ?= \[Conformance\]
SPEC_PROCS ?= 10

# The regexp goes by way of the environment, where no shell reads it.
.PHONY: conformance conformance-sample
conformance: export OUTRIGGER_SPECS = $(value SPECS)
conformance: bin/kubernetes-1.34 build bin/conformance/specs ## Run Kubernetes' own specs that match SPECS, with every pod elected; needs root
	go test -C test/e2e/conformance -timeout 0 -v -procs $(SPEC_PROCS)

conformance-sample: bin/kubernetes-1.34 build bin/conformance/specs ## Run a few of those specs
	go test -C test/e2e/conformance -timeout 20m -v -procs $(SPEC_PROCS) -sample

# The specs mostly wait, and compile sooner without optimization.
bin/conformance/specs: $(wildcard hack/tools/conformance/*)
	$(call compile,the conformance specs,go build -C hack/tools/conformance -ldflags '-s -w' -o '$(CURDIR)/$(@D)/' tool && \
	  go test -C hack/tools/conformance -c -vet=off -ldflags '-s -w' -gcflags 'k8s.io/kubernetes/test/e2e/...=-N -l' -o '$(CURDIR)/$@' && touch $@)

# kubernetes-server brings the kubelet too. Make would take a partial directory for a whole one.
bin/kubernetes-%:
	@command -v micromamba >/dev/null || { \
	  echo "Kubernetes $* comes from conda-forge, and micromamba is not on the PATH."; \
	  echo "Install micromamba, or put that release's programs in $@/bin."; exit 1; }
	trap 'rm -rf $@' EXIT; trap 'exit 130' INT TERM; \
	micromamba create -q -y -p '$(CURDIR)/$@' -c conda-forge 'kubernetes-server=$*' && trap - EXIT

.PHONY: test-alerts
test-alerts: bin/promtool ## Run Prometheus' rule engine on the simulator's metrics, with the chart's alerts and dashboard
	go test -count=1 ./test/simulation/fleet -run '^TestAlerts$$' -promtool '$(CURDIR)/bin/promtool'

# conda-forge's Prometheus lacks it. Debian's package is only unpacked, which needs no root and starts no service.
bin/promtool:
	@mkdir -p bin && if installed=$$(command -v promtool); then ln -sf "$$installed" $@; exit; fi; \
	command -v apt-get >/dev/null || { echo "This needs promtool: put it on the PATH, or at $@."; exit 1; }; \
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && cd "$$dir" && \
	{ apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus || { echo "Run apt-get update, or put promtool on the PATH."; exit 1; }; } && \
	dpkg-deb --extract ./*.deb . && install usr/bin/promtool '$(CURDIR)/$@'

# The detector needs cgo, and so a C compiler. The lab fails a suite whose programs report a race.
.PHONY: race
race: build ## Run the unit tests, and two lab suites whose programs are built with the race detector
	$(call compile,Outrigger with the race detector,CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o bin/race/ ./cmd/outrigger)
	CGO_ENABLED=1 go test -race $$(go list ./... | grep -v '^$(MODULE)/test/')
	go test -count=1 -timeout 30m -p 1 ./test/fidelity ./test/scheduler -outrigger '$(CURDIR)/bin/race/outrigger'

SEED   ?= 1
PODS   ?= 5000
FAULTS ?= 200

.PHONY: chaos
chaos: build ## Run PODS pods through FAULTS faults, chosen by SEED, and check their history
	go test -count=1 -timeout 0 -v ./test/chaos -seed $(SEED) -pods $(PODS) -faults $(FAULTS)

FUZZ_TIME ?= 1m

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZ_TIME
	hack/fuzz.sh $(FUZZ_TIME)

BENCH_FLAGS ?=

.PHONY: bench
bench: build ## Measure speed and size against plain pods; BENCH_FLAGS=-help lists the options
	go run ./test/bench $(BENCH_FLAGS)

DAYS ?= 7
SEEDS ?= 2
FIRST_SEED ?= 101

.PHONY: bench-fleet
bench-fleet: ## Replay spot stock in the simulator, against an oracle; set DAYS, SEEDS, and TRACES to a directory
	@mkdir -p bin/bench-results
	go test ./test/simulation/fleet -count=1 -timeout 0 -v -run '^TestBenchFleet$$' -bench-days $(DAYS) -seeds $(SEEDS) -bench-first-seed $(FIRST_SEED) \
		-bench-plot '$(CURDIR)/bin/bench-results/fleet.svg' $(if $(TRACES),-bench-traces '$(abspath $(TRACES))')

.PHONY: generate
generate: bin/controller-gen ## Generate the deep-copy functions, the CRDs, the references and the rules for followed kinds
	bin/controller-gen object paths=./pkg/apis/...
	hack/generate-crds.sh $(CRD_DIR)
	hack/generate-docs.sh docs
	go run ./hack/followed >$(FOLLOWED)

# Generated files are compared with fresh ones, not with git, so this works in a dirty tree.
.PHONY: verify
verify: bin/controller-gen ## Check that generated files, go.mod and formatting are current
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	hack/generate-crds.sh "$$fresh" && \
	diff -ru $(CRD_DIR) "$$fresh" || { echo "The CRDs are out of date: run make generate"; exit 1; }
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && hack/generate-docs.sh "$$fresh" && \
	diff -u docs/api.md "$$fresh" && diff -u docs/cli.md "$$fresh" || { echo "The references are out of date: run make generate"; exit 1; }
	@go run ./hack/followed | diff -u $(FOLLOWED) - || { echo "$(FOLLOWED) is out of date: run make generate"; exit 1; }
	@for file in $$(find pkg/apis -name zz_generated.deepcopy.go); do \
	  bin/controller-gen object paths=./$$(dirname $$file) output:stdout | diff -u $$file - || \
	    { echo "$$file is out of date: run make generate"; exit 1; }; \
	done
	@go mod tidy -diff || { echo "go.mod or go.sum is out of date: run go mod tidy"; exit 1; }
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l $$(go list -f '{{.Dir}}' ./...) | sort -u) && \
	test -z "$$files" || { echo "Run gofmt -w on:"; echo "$$files"; exit 1; }

.PHONY: lint
lint: bin/golangci-lint ## Run go vet and golangci-lint on all code, tests included
	go vet ./...
	bin/golangci-lint run ./...

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^##@/ { print "\n" substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
