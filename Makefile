# Every target sets up what it needs, starting with the Node version in .node-version.
export PATH := $(CURDIR)/.tools/node_modules/.bin:$(CURDIR)/node_modules/.bin:$(PATH):$(CURDIR)/.tools/grpcurl/bin:$(CURDIR)/.tools/bin
SHELL := /usr/bin/env bash

.DEFAULT_GOAL := help
.PHONY: help build crds format check test test-package test-upgrade test-clients test-faults simulate bench bench-broker demo clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-14s %s\n", $$1, $$2}'

.tools/.installed: .node-version
	npm install --prefix .tools --no-save --no-package-lock --loglevel error node@$$(cat .node-version)
	@touch $@

node_modules/.installed: package-lock.json .tools/.installed
	npm ci --ignore-scripts --loglevel error
	@touch $@

build: node_modules/.installed ## Compile to dist/
	@tsc --noCheck && node dist/runtime/rocketmq/write-descriptor.js

format: node_modules/.installed ## Format every file
	prettier --write --log-level warn .

check: build ## Format check, lint and type check
	prettier --check --log-level warn .
	oxlint --type-aware --deny-warnings
	tsc --noEmit --incremental false --tsBuildInfoFile null

test: check ## All of `check`, then the unit and integration tests
	vitest run --project unit --project integration

test-package: build ## Install the package elsewhere, from npm pack and from the last commit, and follow the manual
	vitest run --project package

# The last release, built from the git history with its own Makefile and this tree's Node.
OLD_RELEASE := b7a32d462b8fdb841b778836c2de078f412b0811
build/release-0.1/.built: .tools/.installed
	@git cat-file -e '$(OLD_RELEASE)^{commit}' 2>/dev/null || { \
	  echo "release 0.1.0 is built from commit $(OLD_RELEASE), which this clone lacks; run: git fetch --unshallow" >&2; exit 1; }
	@rm -rf $(@D) && mkdir -p $(@D) && git archive $(OLD_RELEASE) | tar -x -C $(@D) && ln -s $(CURDIR)/.tools $(@D)/.tools
	$(MAKE) --no-print-directory -C $(@D) --assume-old=.node-version build
	@touch $@

test-upgrade: build build/release-0.1/.built ## Upgrade real members and volumes of release 0.1.0 (needs root and the git history)
	unshare --mount vitest run --project upgrade $(TESTS)

crds: node_modules/.installed ## Generate crds/, the chart's copy of them and docs/api.md
	node operator/api/generate.ts

.tools/grpcurl/bin/grpcurl:
	@command -v micromamba >/dev/null || { echo "install grpcurl, or micromamba to have it installed" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/grpcurl --channel conda-forge grpcurl

test-clients: build $(if $(shell command -v grpcurl),,.tools/grpcurl/bin/grpcurl) ## Stock clients (needs Java, Maven, Go, Python, PostgreSQL, and grpcurl or micromamba); options: BROKER=rocketmq ONLY=regex
	vitest run --project 'clients*' $(if $(filter rocketmq,$(BROKER)),scenarios.test) $(if $(ONLY),-t '$(ONLY)')

test-faults: build ## Kill, freeze and fill members under load, and check the history (needs root); option: ROUNDS=200
	unshare --mount vitest run --project faults
	unshare --mount node test/faults/main.ts $(ROUNDS)

simulate: build ## Play seeds in the simulators of replication, of one store and of whole brokers; options: SEEDS=1000 FIRST_SEED=0
	node test/simulation/replication/main.ts $(or $(FIRST_SEED),0) $(or $(SEEDS),1000)
	node test/simulation/store/main.ts $(or $(FIRST_SEED),0) $(or $(SEEDS),1000)
	node test/simulation/broker/main.ts $(or $(FIRST_SEED),0) $(or $(SEEDS),1000)

demo: build ## Run examples/ on this machine: load, tuning, a killed master, and the count lost
	@node test/demo/main.ts

.tools/bin/nats-server:
	GOBIN=$(CURDIR)/.tools/bin go install github.com/nats-io/nats-server/v2@v2.14.7

bench: build .tools/bin/nats-server ## Measure Sluice beside its peers; option: CASES="rpc rocketmq"
	@node test/bench/main.ts $(CASES)

bench-broker: build .tools/bin/nats-server ## Measure the broker's speed targets in short rounds, and redraw docs/ratios.svg
	@node test/bench/main.ts rocketmq kafka defaults threads broker-sizes --rounds 3 --seconds 1.5 --warm-up 1 --plots docs

clean: ## Delete build output
	rm -rf dist build

include test/cluster/cluster.mk
