# Every target installs the pinned tools that it needs, without root. `make help` lists the targets.

ENVOY_VERSION ?= 1.40.2
ENVOY_VERSIONS := 1.36.4 1.37.0 1.39.3 1.40.2
BRIDGE_MODES ?= single paired
# Sharing a VM changes only how the two instances talk and fail, so by default that mode runs these
# tests alone. Naming paired-shared-vm in BRIDGE_MODES runs them all.
SHARED_VM_TESTS := http2:: reload:: traps:: stock_filters:: large_messages::
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.rs)))
IMAGE_TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

# The command finds UPSTREAM and its other options in the environment, where make puts its arguments.
BRIDGE_COMMAND ?= cargo run --locked --package mcp-bridge-cli --

ifeq ($(origin UPSTREAM_TOKEN),command line)
$(error Any user can read make's arguments. Export UPSTREAM_TOKEN, or set UPSTREAM_TOKEN_FILE)
endif

include scripts/tools.mk

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: help build build-trap image run demo setup test test-e2e test-clients test-envoys test-monitoring test-schemas test-tool-lists test-crds mutants fuzz bench soak lint check-compose clean
.PHONY: dist chart test-chart test-cluster test-dist
.PHONY: command bench-servers check config client-config test-command test-shared-vm test-slow

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' Makefile

build: ## Write dist/mcp_bridge.wasm
	scripts/with-wasm-target.sh cargo build --release --locked --target $(WASM_TARGET) --lib
	@mkdir -p dist
	@# Renamed into place, so that a starting Envoy never reads half a module.
	@module=$(TARGET_DIR)/$(WASM_TARGET)/release/mcp_bridge.wasm; \
	  cmp -s $$module dist/mcp_bridge.wasm || { cp $$module dist/.partial.$$$$ && mv dist/.partial.$$$$ dist/mcp_bridge.wasm; }

build-trap: ## Build the module that traps on request, for the tests of recovery
	scripts/with-wasm-target.sh cargo build --profile trap --locked --target $(WASM_TARGET) --lib --features trap-on-request

image: build ## Write the module as an OCI image to dist/image; needs no Docker engine
	@scripts/require.sh python3 "Install Python 3.11 or later."
	rm -rf dist/image
	python3 scripts/image.py dist/mcp_bridge.wasm dist/image $(IMAGE_TAG)

command: build
	EMBEDDED_MODULE=dist/mcp_bridge.wasm cargo build --release --locked --package mcp-bridge-cli

dist: image command ## Write the command, the module, the image, the Helm chart and their checksums to dist/
	python3 scripts/dist.py envoy/chart $(TARGET_DIR)/release/mcp-bridge dist

chart: $(HELM_INSTALL) ## Write the generated files under envoy/ again: see envoy/README.md
	python3 scripts/chart/generate.py envoy

run: build $(ENVOY_INSTALL) $(if $(UPSTREAM)$(SERVERS),,demo/server/$(NPM_STAMP)) ## Start Envoy on 127.0.0.1:10000 in front of the URL in UPSTREAM, the file in SERVERS, or else the demo server
	@$(if $(UPSTREAM)$(SERVERS),$(BRIDGE_COMMAND) run,$(NODE) demo/run.mjs $(BRIDGE_COMMAND))

check: | dist/mcp_bridge.wasm ## Say what the servers of UPSTREAM or SERVERS are, and what their clients gain or lose
	@$(BRIDGE_COMMAND) check

config: | dist/mcp_bridge.wasm ## Print the Envoy config of `make run`
	@BRIDGE_MODULE="$${BRIDGE_MODULE:-dist/mcp_bridge.wasm}" $(BRIDGE_COMMAND) config

client-config: | dist/mcp_bridge.wasm ## Print the file in SERVERS with the gateway's URLs, for clients
	@$(BRIDGE_COMMAND) client-config

# The command has the module inside it. The targets that print keep their output to themselves.
dist/mcp_bridge.wasm:
	@$(MAKE) build >&2

demo: build $(ENVOY_INSTALL) demo/server/$(NPM_STAMP) demo/tour/$(NPM_STAMP) ## Show a legacy client without and with the bridge
	@$(NODE) demo/tour/main.mjs

setup: $(ENVOY_INSTALL) $(PEERS) ## Install everything that `make test` needs
	@scripts/with-wasm-target.sh cargo fetch --locked

# One mode, and the slowest tests left to test-slow, keep this under ten minutes on two cores. The
# command's tests run in paired mode.
test: build build-trap setup ## Run the unit tests, the command's tests, and most end-to-end tests in single mode
	cargo test --locked --package mcp-bridge
	cargo test --locked --package mcp-bridge-cli
	for mode in $(or $(chosen_modes),single); do BRIDGE_MODE=$$mode $(E2E) -- --skip conformance:: || exit; done

test-slow: build build-trap setup ## Run the rest of single mode's end-to-end tests: conformance, gateway, resilience and routes
	BRIDGE_MODE=single $(E2E) -- conformance::
	BRIDGE_MODE=single $(E2E) $(SLOW_SUITES)

test-e2e: build build-trap setup ## Run the end-to-end tests in every mode; narrow them with FILTER and BRIDGE_MODES
	for mode in $(BRIDGE_MODES); do $(call e2e_in_mode,$$mode,$(FILTER)) || exit; done
	$(E2E) --test deployment -- $(FILTER)
	$(if $(FILTER)$(chosen_modes),,$(shared_vm_e2e))

test-shared-vm: build build-trap setup ## Run the end-to-end tests that paired mode with one VM could change
	$(shared_vm_e2e)

test-command: build setup demo/server/$(NPM_STAMP) ## Run all tests of the mcp-bridge command, the slow ones too; narrow them with FILTER
	cargo test --locked --package mcp-bridge-cli -- --include-ignored --skip installed:: $(FILTER)

test-clients: build setup $(FASTMCP_PEERS) $(APPLICATIONS) $(CHROMIUM_INSTALL) ## Run real clients and a browser against real servers, and check the tables in docs/clients.md
	cargo test --locked --package mcp-bridge-e2e --test client_table -- --test-threads=1
	CHROMIUM="$(CHROMIUM)" cargo test --locked --package mcp-bridge-e2e --test real_clients

test-envoys: ## Run the end-to-end tests on every supported Envoy release
	for version in $(ENVOY_VERSIONS); do \
	  $(MAKE) test-e2e ENVOY=$(TOOLS)/envoy/$$version/envoy || exit; \
	done

test-monitoring: build $(ENVOY_INSTALL) $(PROMETHEUS_INSTALL) $(HELM_INSTALL) ## Run the dashboard's queries and the alert rules in Prometheus
	PROMETHEUS="$(PROMETHEUS)" cargo test --locked --package mcp-bridge-e2e --test monitoring

test-schemas: ## Check the translators against the MCP schemas in MCP_SCHEMA_DIR
	$(call require_folder,MCP_SCHEMA_DIR,the schema folder of the MCP specification)
	MCP_SCHEMA_DIR="$(abspath $(MCP_SCHEMA_DIR))" cargo test --locked --package mcp-bridge-schemas --test schemas

test-tool-lists: build setup ## List the tools in TOOL_LIST_DIR with real clients, directly and through the bridge
	$(call require_folder,TOOL_LIST_DIR,a folder of JSON files that each hold a list of tools)
	TOOL_LIST_DIR="$(abspath $(TOOL_LIST_DIR))" cargo test --locked --package mcp-bridge-e2e --test real_tool_lists -- --nocapture

test-crds: ## Check the manifests against the resource schemas in CRD_DIR
	$(call require_folder,CRD_DIR,a folder of Istio and Envoy Gateway resource schemas)
	CRD_DIR="$(abspath $(CRD_DIR))" cargo test --locked --package mcp-bridge-e2e --features jsonschema --test crds -- --nocapture

test-chart: build $(ENVOY_INSTALL) $(HELM_INSTALL) ## Check the Helm chart, and run what it renders in Envoy
	@scripts/require.sh openssl "Install it; it is the TLS server of one test."
	cargo test --locked --package mcp-bridge --test chart_settings
	cargo test --locked --package mcp-bridge-e2e --test chart

test-cluster: $(HELM_INSTALL) $(API_SERVER_INSTALL) ## Install the chart and the manifests on a kube-apiserver with the CRDs in CLUSTER_CRD_DIR
	$(call require_folder,CLUSTER_CRD_DIR,a folder of CRDs: see docs/chart.md)
	@scripts/require.sh openssl "Install it; it makes the API server's signing key."
	CLUSTER_CRD_DIR="$(abspath $(CLUSTER_CRD_DIR))" cargo test --locked --package mcp-bridge-e2e --test cluster

test-dist: dist setup $(HELM_INSTALL) $(CRANE_INSTALL) ## Install the command both ways, send dist/ through a local registry, and build it again in a second checkout
	cargo test --locked --package mcp-bridge-cli -- --ignored installed::
	cargo test --locked --package mcp-bridge-e2e --test dist

# Safe Rust needs no sanitizer, and without one stable Rust will do.
fuzz: $(CARGO_FUZZ) ## Fuzz each of FUZZ_TARGETS for FUZZ_SECONDS; findings go to tests/fuzz/artifacts
	@scripts/require.sh c++ "Install a C++ compiler, which builds libFuzzer."
	for target in $(FUZZ_TARGETS); do \
	  $(CARGO_FUZZ) run --fuzz-dir tests/fuzz --sanitizer none --codegen-units 4 $$target -- \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -len_control=0 -dict=tests/fuzz/tokens.dict || exit; \
	done

bench: build $(ENVOY_INSTALL) $(if $(BENCH_ROWS),$(if $(findstring fastmcp,$(BENCH_ROWS)),$(FASTMCP_STAMP)),$(FASTMCP_STAMP)) ## Measure Envoy's CPU time a request; see docs/performance.md
	scripts/with-wasm-target.sh cargo build --release --locked --target $(WASM_TARGET) --package mcp-bridge-baselines --examples
	@BENCH_BASELINES=$(TARGET_DIR)/$(WASM_TARGET)/release/examples FASTMCP_PYTHON=$(dir $(FASTMCP_STAMP))bin/python \
	  cargo run --locked --package mcp-bridge-load --bin bench
	$(if $(BENCH_ROWS),,$(MAKE) bench-servers)

bench-servers: $(ENVOY_INSTALL) command ## Measure the start and a call with a file of 200 servers, and of one
	MCP_BRIDGE=$(TARGET_DIR)/release/mcp-bridge cargo run --locked --package mcp-bridge-load --bin many_servers

soak: build setup ## Put the bridge through loads and faults; see docs/performance.md
	@# 5,000 streams take that many sockets on each side.
	ulimit -n 16384 && cargo run --locked --package mcp-bridge-load --bin soak

mutants: $(MUTANTS) ## List the changes to protocol, translate, policy and the decision tables that no unit test notices; slow
	@mkdir -p $(TARGET_DIR)
	@# A mutant that loops may also allocate without end, so the tests run under limits.
	$(MUTANTS) mutants --output $(TARGET_DIR) --gitignore=true --file 'src/protocol/**' --file 'src/translate/**' \
	  --file src/policy.rs --file src/server/era.rs --file src/server/plan.rs --file src/server/classify.rs --cargo-arg=--lib --cargo-arg=--test=unit \
	  --cargo-arg='--config=target."cfg(unix)".runner="prlimit --cpu=4 --as=3000000000"' $(MUTANTS_FLAGS)

lint: $(LINTERS) demo/server/$(NPM_STAMP) demo/tour/$(NPM_STAMP) | dist/mcp_bridge.wasm ## Run the formatters' checks, the linters and the type checker
	cargo fmt --all --check
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	cargo fmt --manifest-path tests/peers/applications/rmcp/Cargo.toml --check
	cargo clippy --locked --workspace --all-features --all-targets -- -D warnings
	@# --all-targets leaves out the tests that have `test = false`, even beside --test.
	cargo clippy --locked --workspace --all-features --test '*' -- -D warnings
	cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --no-default-features -- -D warnings
	scripts/with-wasm-target.sh cargo clippy --locked --target $(WASM_TARGET) --lib -- -D warnings
	scripts/with-wasm-target.sh cargo clippy --locked --target $(WASM_TARGET) --package mcp-bridge-baselines --examples -- -D warnings
	$(NODE) $(JS_LINTERS)/eslint --config scripts/lint/eslint.config.mjs --max-warnings 0 .
	$(NODE) $(JS_LINTERS)/tsc --project demo
	$(RUFF) check --config scripts/lint/ruff.toml .
	$(RUFF) format --check --config scripts/lint/ruff.toml .
	$(SHELLCHECK) .ci/run $$(git ls-files '*.sh')

check-compose: $(COMPOSE_INSTALL) ## Validate docker-compose.yaml; needs no Docker engine
	test "$$(UPSTREAM= SERVERS= $(COMPOSE) config --services | sort | xargs)" = "envoy server"
	test "$$(UPSTREAM=https://mcp.example.com $(COMPOSE) config --services)" = envoy
	test "$$(SERVERS=mcp.json $(COMPOSE) config --services)" = envoy
	SERVERS=mcp.json $(COMPOSE) config | grep -q 'SERVERS: /run/mcp-bridge/servers$$'
	SERVERS=mcp.json SERVERS_FOLDER=demo $(COMPOSE) config | grep -q 'SERVERS: /run/mcp-bridge/servers/mcp.json$$'
	SERVERS=mcp.json SERVERS_FOLDER=demo $(COMPOSE) config | grep -q 'source: .*/demo$$'

clean: ## Remove what was built; the tools stay
	rm -rf dist $(TARGET_DIR)

E2E := cargo test --locked --package mcp-bridge-e2e
SLOW_SUITES := --test gateway --test resilience --test routes

# $(call e2e_in_mode,mode,filter). The slow suites have `test = false`, so they need a second command.
e2e_in_mode = BRIDGE_MODE=$(1) $(E2E) -- $(2) && BRIDGE_MODE=$(1) $(E2E) $(SLOW_SUITES) -- $(2)

shared_vm_e2e = $(call e2e_in_mode,paired-shared-vm,$(SHARED_VM_TESTS))

# Empty unless the caller has set BRIDGE_MODES.
chosen_modes = $(if $(filter file,$(origin BRIDGE_MODES)),,$(BRIDGE_MODES))

# $(call require_folder,variable,what it names)
require_folder = @test -d "$($(1))" || { echo "Set $(1) to $(2); '$($(1))' is not a folder." >&2; exit 1; }
