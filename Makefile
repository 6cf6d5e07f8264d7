# Needs only Python 3.11+ and make. Each target installs what it uses, under .venv/ and .tools/.

PYTHON ?= python3
STACK ?= watchbill

UV_VERSION := 0.14.0
TOOL_sam := aws-sam-cli==1.170.0
TOOL_ministack := ministack==1.5.33 aws-sam-translator==1.115.0
QUEUE_PEERS := celery[redis]==5.7.0 rq==3.1.0
TOOL_cfn-lint := cfn-lint==1.64.0
TOOL_zizmor := zizmor==1.34.0
TOOL_check-jsonschema := check-jsonschema==0.40.0
# The agent hosts that tests/hosts drives, and the TypeScript MCP clients of both eras.
NPM_hosts := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @modelcontextprotocol/sdk@1.32.3 \
	@modelcontextprotocol/client@2.6.0
# Tests run the last release beside this one, and have each release write a store in its own format.
COMMIT_0.1.0 := e71c655260b640788ec985b1648ffcbce7405195
COMMIT_0.2.0 := a3da4196027a76672d060706bb352d2c6c3267e8

# Many tests wait on real clocks, so there is one more process than there are cores.
TEST_JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

BIN := .venv/bin
TOOLS := .tools/bin
UV := $(TOOLS)/uv
LAMBDA_PYTHON := $(TOOLS)/python3.13
HOSTS := .tools/hosts/installed
RELEASES := $(TOOLS)/watchbill-0.1.0 $(TOOLS)/watchbill-0.2.0

export UV_PROJECT_ENVIRONMENT := .venv
export SAM_CLI_TELEMETRY := 0

.DEFAULT_GOAL := help
.PHONY: help install service run demo test test-hosts lint format bench soak build build-Shared build-McpSdk deploy smoke tools dev browser proxy

help:  ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

install: $(UV)  ## Install the command as .venv/bin/watchbill
	@$(UV) sync --quiet --frozen --inexact --no-default-groups --extra apprise --extra mcp

service: $(UV)  ## As install, on a Python that a system service can run; see docs/self-hosting.md
	@sh infra/install-service.sh $(UV)

run: install  ## Serve on this machine; ARGS="--port 9000" passes options
	@$(BIN)/watchbill serve $(ARGS)

demo: install  ## Serve a made-up team
	@$(BIN)/watchbill serve --demo $(ARGS)

test:  ## Lint, check types and run all tests; ARGS goes to pytest
	@$(MAKE) --no-print-directory -j4 tools
	@$(MAKE) --no-print-directory lint
	$(BIN)/pytest -n $(TEST_JOBS) --policies $(ARGS)

test-hosts: dev $(HOSTS)  ## Drive Claude Code and Codex against a scripted model; needs npm
	$(BIN)/pytest -n 2 tests/hosts $(ARGS)

lint: dev $(TOOLS)/cfn-lint $(TOOLS)/zizmor $(TOOLS)/check-jsonschema  ## Everything but the tests
	$(UV) lock --quiet --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(TOOLS)/cfn-lint template.yaml infra/*.yaml
	$(TOOLS)/zizmor --offline --quiet --persona pedantic .github docs/examples/respawn.yml
	$(TOOLS)/check-jsonschema --builtin-schema vendor.github-workflows .github/workflows/*.yml docs/examples/respawn.yml
	$(TOOLS)/check-jsonschema --builtin-schema vendor.github-actions .github/actions/*/action.yml

format: dev  ## Format the code, apply ruff's safe fixes, and update functions/*/README.md and the template's policies
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python -m tests.stack.function_readmes
	$(BIN)/python -m tests.stack.permissions

bench: browser build $(TOOLS)/ministack .tools/queue-peers $(HOSTS)  ## Run the benchmarks
	$(BIN)/python -m tests.bench $(ARGS)

soak: dev $(RELEASES)  ## Run the long simulation
	$(BIN)/python -m tests.simulation $(ARGS)

build: $(TOOLS)/sam  ## Run `sam build`
	@$(TOOLS)/sam build --no-cached

# `sam build` calls this for each layer in template.yaml.
build-Shared build-McpSdk: build-%: $(UV) $(LAMBDA_PYTHON)
	@$(LAMBDA_PYTHON) infra/build_layer.py $* $(UV) "$(ARTIFACTS_DIR)"

deploy: install build  ## Deploy to AWS; see docs/deploy.md
	@$(BIN)/python -m infra.deploy $(TOOLS)/sam "$(STACK)" $(PARAMS)

smoke: install  ## Try the deployed stack with a scratch team
	@$(BIN)/python -m infra.smoke "$(STACK)"

tools: dev browser proxy $(RELEASES) $(addprefix $(TOOLS)/,sam ministack cfn-lint zizmor check-jsonschema)  ## Install all that the tests use

dev: $(UV)
	@$(UV) sync --quiet --frozen --inexact --all-extras

browser: dev
	@sh infra/install-chromium.sh $(BIN)/playwright

# It follows `browser`, since two runs of apt cannot overlap.
proxy: browser
	@sh infra/install-nginx.sh

$(UV): Makefile
	@echo "Installing uv $(UV_VERSION)"
	@$(PYTHON) -m venv .tools/uv
	@.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	@mkdir -p $(TOOLS) && ln -sf ../uv/bin/uv $@ && touch $@

$(HOSTS): Makefile
	@echo "Installing $(NPM_hosts)"
	@mkdir -p $(@D)
	@npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --save-exact \
		--prefix $(@D) $(NPM_hosts)
	@touch $@

$(LAMBDA_PYTHON): | $(UV)
	@python=$$(sh infra/find-python.sh 3.13 $(UV) .tools/python) && ln -sf "$$python" $@

$(RELEASES): $(TOOLS)/watchbill-%: | $(UV)
	@echo "Installing Watchbill $*"
	@mkdir -p .tools/watchbill-$*
	@git archive --output .tools/watchbill-$*.tar $(COMMIT_$*) || \
		{ echo "This clone lacks that release: run git fetch --unshallow"; exit 1; }
	@tar -xf .tools/watchbill-$*.tar -C .tools/watchbill-$* && rm .tools/watchbill-$*.tar
	@$(MAKE) --no-print-directory -C .tools/watchbill-$* install
	@ln -sf ../watchbill-$*/.venv/bin/watchbill $@

# The benchmarks' peers run on the same Python as Watchbill.
.tools/queue-peers: Makefile | dev
	@$(UV) venv --quiet --allow-existing --python $(BIN)/python $@
	@$(UV) pip install --quiet --python $@ $(QUEUE_PEERS:%='%') && touch $@

# Each tool has its own environment, since their botocore pins differ. ministack runs the functions
# on its own interpreter, which must therefore be Lambda's version.
$(TOOLS)/%: Makefile | $(UV) $(LAMBDA_PYTHON)
	@echo "Installing $(TOOL_$*)"
	@$(UV) venv --quiet --allow-existing --python $(LAMBDA_PYTHON) .tools/$*
	@$(UV) pip install --quiet --python .tools/$* $(TOOL_$*)
	@ln -sf ../$*/bin/$* $@ && touch $@
