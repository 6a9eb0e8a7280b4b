# debian: the system's own servers (Homebrew's on macOS). conda: the newest from conda-forge.
SERVERS ?= debian
CARGO_TARGET_DIR ?= target
# Tests mostly wait, and each holds connections to one Postgres: the number of cores is no guide.
export RUST_TEST_THREADS ?= 4
# For the Python example, and the tools that check it.
VENV := $(abspath $(CARGO_TARGET_DIR))/venv
export LIKES_TEST_PYTHON := $(VENV)/bin/python
# For the checks of deploy/.
KUBERNETES := $(abspath $(CARGO_TARGET_DIR))/kubernetes
HELM := KUBECONFIG=/dev/null $(KUBERNETES)/bin/helm
MANIFESTS := { echo '\# Rendered from deploy/helm/likes by `make manifests`.'; \
  $(HELM) template likes deploy/helm/likes; }
# The tests of clients that are generated from the OpenAPI document.
GENERATED := crates/testing/like-testkit/tests/generated
NODE := $(abspath $(CARGO_TARGET_DIR))/node
export LIKES_TEST_NODE_MODULES := $(NODE)/node_modules
# The upgrade test starts from what the programs of this commit, version 0.1.0, stored.
OLD_COMMIT := ee8ad7b
OLD_SOURCE := $(abspath $(CARGO_TARGET_DIR))/$(OLD_COMMIT)
PROGRAMS ?= $(OLD_SOURCE)/target/debug

ifeq ($(SERVERS),conda)
  # Under root, Postgres runs as another user, who cannot reach root's home.
  CACHE := $(if $(filter 0,$(shell id -u)),/var/cache,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
  export LIKES_SERVERS_PREFIX ?= $(CACHE)/likes/conda
else ifneq ($(SERVERS),debian)
  $(error SERVERS is "$(SERVERS)", and must be debian or conda)
endif

.PHONY: help dev test test-deploy manifests upgrade-fixtures lint specs bench chaos build release dist servers

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo
	@echo '  SERVERS=conda uses the newest servers from conda-forge, and needs micromamba.'

dev: servers build ## Run everything on this machine, with its data in .dev, until Ctrl-C
	@exec $(CARGO_TARGET_DIR)/debug/like-testkit dev --data .dev/$(SERVERS)

test: servers build $(VENV)/installed $(NODE)/installed ## Run every test on private servers; ARGS go to cargo test
	@scripts/install-missing.sh pgbouncer openssl curl prometheus promtool
	$(CARGO_TARGET_DIR)/debug/like-testkit with-servers cargo test --workspace --no-fail-fast $(ARGS)

test-deploy: servers build $(KUBERNETES)/installed ## Check deploy/ against kube-apiserver; needs Debian and micromamba
	@scripts/install-missing.sh openssl
	$(HELM) lint --strict --quiet deploy/helm/likes
	@$(MANIFESTS) | diff -u deploy/kubernetes/likes.yaml - || { echo 'Run `make manifests`.'; exit 1; }
	LIKES_TEST_KUBERNETES=$(KUBERNETES) $(CARGO_TARGET_DIR)/debug/like-testkit with-servers \
	  cargo test --workspace --test system -- --ignored deploy::$(ARGS)

manifests: $(KUBERNETES)/installed ## Render deploy/kubernetes from the chart
	$(MANIFESTS) >deploy/kubernetes/likes.yaml

upgrade-fixtures: servers build $(PROGRAMS)/like-api ## Record what version 0.1.0 stores; PROGRAMS names a build of it
	LIKES_TEST_PROGRAMS=$(abspath $(PROGRAMS)) $(CARGO_TARGET_DIR)/debug/like-testkit with-servers \
	  cargo test --workspace --test system -- --ignored upgrade::record

lint: $(VENV)/installed ## Check the Rust, shell and Python, the imports, and that like-events can be published
	@scripts/install-missing.sh shellcheck
	cargo fmt --all --check
	$(VENV)/bin/python scripts/check-imports.py
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo package --package like-events --offline --locked --allow-dirty
	shellcheck .ci/run scripts/*.sh
	$(VENV)/bin/ruff format --no-cache --check examples scripts $(GENERATED)
	$(VENV)/bin/ruff check --no-cache examples scripts $(GENERATED)
	$(VENV)/bin/mypy --strict --cache-dir $(VENV)/mypy-cache examples scripts

specs: ## Write docs/openapi.json and docs/asyncapi.json from the code
	WRITE_SPECS=1 cargo test --workspace --bins the_committed_specifications

bench: servers ## Measure against two baselines and draw the chart; or give like-bench ARGS
	cargo build --workspace --bins --release
	$(CARGO_TARGET_DIR)/release/like-bench $(or $(ARGS),--chart docs/performance.svg)

chaos: servers ## Check the promises through a long random mix of faults; ARGS go to like-chaos
	cargo build --workspace --bins --release
	$(CARGO_TARGET_DIR)/release/like-chaos $(ARGS)

build: ## Build every program, unoptimised
	cargo build --workspace --bins

release: ## Build like-api, counter-consumer and likectl, optimised
	cargo build --workspace --release --locked --bin like-api --bin counter-consumer --bin likectl

dist: release ## Pack them in dist/, with the manual and the chart
	@scripts/dist.sh $(CARGO_TARGET_DIR)/release dist

servers: ## Install Redis, RabbitMQ and Postgres, if they are missing
ifeq ($(SERVERS),conda)
	@scripts/install-conda.sh "$(LIKES_SERVERS_PREFIX)"
endif
	@scripts/install-missing.sh redis-server rabbitmq-server initdb ps

$(VENV)/installed: examples/count-in-sqlite/requirements.txt scripts/lint-requirements.txt $(GENERATED)/requirements.txt
	@scripts/install-missing.sh python3-venv
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix --requirement ,$^)
	@touch $@

$(OLD_SOURCE)/target/debug/like-api:
	mkdir -p $(OLD_SOURCE)
	git archive $(OLD_COMMIT) | tar -x -C $(OLD_SOURCE)
	cd $(OLD_SOURCE) && cargo build --locked --target-dir target --bin like-api --bin counter-consumer --bin likectl

$(KUBERNETES)/installed: scripts/install-kubernetes.sh
	$< $(KUBERNETES)
	@touch $@

$(NODE)/installed: $(GENERATED)/package.json $(GENERATED)/package-lock.json
	@scripts/install-missing.sh npm
	mkdir -p $(NODE) && cp $^ $(NODE)
	npm ci --prefix $(NODE) --ignore-scripts --no-audit --no-fund --silent
	@touch $@
