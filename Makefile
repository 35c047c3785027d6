# `make help` lists every task.

# The same flags everywhere let builds, tests and the linter share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath
# Property tests try the same cases at each run. Set another seed to try others.
export RAPID_SEED ?= 1

VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null || echo unknown)
LDFLAGS := -s -w -X main.version=$(VERSION)
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nodeboot
GOLANGCI_VERSION := 2.12.2
GOLANGCI := $(CACHE)/tools/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
PROMTOOL := $(CACHE)/tools/promtool/usr/bin/promtool
ARCHES ?= amd64 arm64
SYSTEMS ?= linux darwin
TAGS := e2e,full,vm,bench
# A checkout runs one lab at a time, so packages take turns.
LAB_TEST := go test -count=1 -p 1 -v -vet=off
# The versions of Kubernetes that scenarios ask for. They are built first, outside the tests' time limits.
UPGRADE := 1.33.4,1.34.3
LADDER := 1.31.4,1.32.3,1.33.4,1.34.3,1.35.12,1.36.8,1.37.2

.NOTPARALLEL:
.PHONY: help build dist demo unit race lint alerts lab e2e matrix chaos bench scale test test-full test-terraform test-upstream test-vm power-cuts clean

help: ## List the tasks
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## /{printf "  make %-15s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

# With this GOGC the compiler spends less of its time collecting garbage.
BUILD_AGENT = GOGC=400 go build -tags grpcnotrace -ldflags '$(LDFLAGS)' -o bin/agent ./agent
BUILD_LAB = GOGC=400 go -C test/lab build -o $(CURDIR)/bin/lab .

build: ## Build bin/agent and bin/lab
	$(BUILD_AGENT)
	$(BUILD_LAB)

dist: ## Build a release in dist/: packages, programs, the schema, bills of materials and checksums
	SYSTEMS='$(SYSTEMS)' packaging/dist.sh '$(VERSION)' dist $(ARCHES)

demo: lab ## Watch three lab nodes become a cluster that Argo CD fills from Git (root)
	bin/lab demo $(if $(TIMEOUT),--timeout=$(TIMEOUT))

unit: ## Run the unit tests (no root)
	go test -vet=off ./...
	go -C test/lab test -vet=off ./...

race: ## Run the unit tests under the race detector (no root; needs a C compiler)
	CGO_ENABLED=1 go test -race -vet=off -v ./...
	CGO_ENABLED=1 go -C test/lab test -race -vet=off -v ./...

# golangci-lint's cache holds absolute paths. Shared between checkouts, it reports one's findings in another.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint: $(GOLANGCI) ## Run go vet and golangci-lint on all Go code
	go vet -tags $(TAGS) ./...
	go -C test/lab vet -tags $(TAGS) ./...
	$(GOLANGCI) run ./...
	cd test/lab && $(GOLANGCI) run ./...

$(GOLANGCI):
	micromamba create -q -y -p $(abspath $(@D)/..) -c conda-forge golangci-lint=$(GOLANGCI_VERSION)

alerts: $(PROMTOOL) ## Test the Prometheus alert rules (root, the first time)
	$(PROMTOOL) test rules packaging/alerts_test.yaml

# conda-forge's prometheus has no promtool. Debian's is unpacked, since installing it would start a server.
# Newer distributions have promtool in a package of its own.
$(PROMTOOL):
	mkdir -p $(CACHE)/tools/promtool
	apt-get update -qq
	cd $(CACHE)/tools/promtool && (apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus) && dpkg-deb -x prom*.deb . && rm prom*.deb

# The agent compiles while the lab waits for its downloads.
lab: ## Build what the lab needs, for the versions in LAB_KUBERNETES, and cache it (root)
	$(BUILD_LAB)
	bin/lab build --no-bake & $(BUILD_AGENT); agent=$$?; wait $$! && exit $$agent
	bin/lab build

e2e: lab ## Run the main scenarios on lab clusters (root)
	LAB_KUBERNETES=$(UPGRADE) bin/lab build
	$(LAB_TEST) -timeout 50m -tags e2e ./test/e2e/ ./test/chaos/

matrix: ## Run those on the oldest, the default and the newest Kubernetes (root)
	for version in 1.31.4 '' 1.37.2; do LAB_KUBERNETES=$$version $(MAKE) e2e || exit; done

chaos: lab ## Kill nodes at every step of a bootstrap and of an upgrade; CASE=NAME runs one, RESUME=1 goes on (root)
	$(LAB_TEST) -timeout 3h -tags e2e,full -run '^TestChaos$$' ./test/chaos/ -case='$(CASE)' $(if $(RESUME),-resume)

bench: lab ## Race nodeboot against a bare script and Ansible; writes bin/bench.json (root)
	LAB_KUBERNETES=1.35.12,1.36.8 bin/lab build
	$(LAB_TEST) -timeout 2h -tags bench ./test/bench/

scale: lab ## Measure the steward with 500 and 5,000 simulated workers (root)
	$(LAB_TEST) -timeout 1h -tags e2e,full ./test/scale/

test: lint alerts race e2e ## Everything that CI runs (root)

test-full: lab ## Run every scenario, the slow ones too (root)
	LAB_KUBERNETES=$(UPGRADE),1.34.0 bin/lab build
	LAB_PREVIOUS=1 bin/lab build
	LAB_KUBERNETES= LAB_SUITES=on bin/lab build
	case '$(LAB_KUBERNETES)' in *,*) ;; *) LAB_KUBERNETES=$(LADDER) bin/lab build ;; esac
	$(LAB_TEST) -timeout 5h -tags e2e,full ./test/... ./internal/rendezvous ./internal/cluster/addons/...

test-upstream: build ## Run kubeadm's tests and the conformance tests; LIMIT=15m stops early, RESUME=1 goes on (root)
	LAB_KUBERNETES= LAB_SUITES=on bin/lab build
	$(LAB_TEST) -timeout $(or $(LIMIT),1h) -tags e2e,full ./test/upstream/ $(if $(RESUME),-resume)

test-terraform: ## Apply the Terraform module to moto, and check it with tflint and trivy (no root)
	go test -count=1 -v -vet=off -timeout 2h -tags e2e,full -run '^Test(Terraform|Packer)' ./test/shipping

# Emulation takes hours, so each wait has a limit of its own, and the whole has none.
VM_TEST = $(LAB_TEST) -timeout 0 -tags vm ./test/vm/ -case='$(CASE)' $(if $(RESUME),-resume) $(if $(SEED),-seed=$(SEED)) $(if $(BUDGET),-budget=$(BUDGET))

test-vm: lab ## Run what needs a kernel of its own in QEMU, the power cuts too; RESUME=1 goes on with those (root)
	LAB_ARM64=1 bin/lab build
	SYSTEMS=linux packaging/dist.sh '$(VERSION)' bin/packages amd64 arm64
	$(VM_TEST)

power-cuts: lab ## Cut the power of nodes in QEMU 100 times; takes RESUME=1, BUDGET=30m, CASE=REGEXP and SEED=N (root)
	$(VM_TEST) -run '^TestPowerCuts$$'

.PHONY: pins
pins: ## Move internal/pins/pins.json to each project's newest patch release, with checksums (needs the internet)
	go run ./packaging/pins

clean: ## Remove what was built in this checkout
	rm -rf bin dist
