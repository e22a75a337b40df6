# Every target sets up what it needs, given only Python 3.11+, git and make.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := acp,azure,bedrock,mcp,postgres,server,temporal,vertex
API_SAMPLES := tests/typing/api.py examples/fix_a_bug.py examples/many_sessions.py
# Container images often set this. Each of the many processes that the tests start would then compile all its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-walks test-slow test-cluster test-live simulate crash-test loss-test lint bench bench-coding bench-peers bench-verdicts

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/base: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[$(EXTRAS)]' --group test --group lint
	@touch $@

# Embedders who have trio-typing see its stubs in place of Trio's own types.
.venv/trio-typing/ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python .venv $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --editable . --group trio-typing --group pyright
	@touch $@

# A current and an old release of the test runners whose results Quintet reads.
NPM := npm install --no-save --no-package-lock --ignore-scripts --no-audit --no-fund --no-update-notifier --silent
.venv/runners/ready: Makefile | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python .venv $(@D)/new
	$(BIN)/uv venv --quiet --clear --python .venv $(@D)/old
	$(BIN)/uv pip install --quiet --python $(@D)/new 'pytest>=9,<10' pytest-xdist 'tox<5' coverage
	$(BIN)/uv pip install --quiet --python $(@D)/old pytest==6.2.5 'pytest-xdist<3'
	! command -v npm >/dev/null || $(NPM) --prefix $(@D)/new jest@30 vitest@4 mocha@12 pnpm@9 yarn@1
	! command -v npm >/dev/null || $(NPM) --prefix $(@D)/old jest@27 vitest@1 mocha@8
	@touch $@

demo: .venv/base
	@$(BIN)/quintet demo

docs: .venv/dev
	$(BIN)/python docs/make_reference.py

test: .venv/dev
	$(BIN)/pytest -q -n auto -m "not slow"

# Snapshots, the sandbox and verdicts again, as where there is no inotify and no sandbox can be kept.
test-walks: .venv/dev
	TEST_WALKS=1 $(BIN)/pytest -q -n auto -m "not slow" tests/workspace tests/security tests/acceptance

# Only Harbor's models and its validator are used, on exports. They need nothing but pydantic, and run on Python 3.11.
.venv/harbor: | $(BIN)/uv
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python 'harbor>=0.26,<0.27'
	@touch $@

# The cases that drive a browser or a real toolchain. Each skips without its program; .ci/run installs them.
test-slow: .venv/dev .venv/harbor .venv/runners/ready
	$(BIN)/pytest -q -n auto -m slow

# It starts a PostgreSQL and a Temporal of its own. The first must be installed; micromamba fetches the second.
test-cluster: .venv/dev
	@command -v temporal >/dev/null || test -x .venv/temporal/bin/temporal || \
		micromamba create --yes --quiet --prefix $(CURDIR)/.venv/temporal --channel conda-forge temporalio-cli
	$(BIN)/pytest -q tests/cluster

# Calls each provider whose key is set, for a few cents, and skips the rest. See docs/models.md.
test-live: .venv/dev
	$(BIN)/pytest -q -rs tests/live

simulate: .venv/base
	@$(BIN)/python -m tests.simulation --seeds 10000

crash-test: .venv/base
	@$(BIN)/python -m tests.simulation.kills --kills 200

loss-test: .venv/dev
	@$(BIN)/python -m tests.workspace.losses --seeds 2000

lint: .venv/dev .venv/trio-typing/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mypy $(API_SAMPLES)
	.venv/trio-typing/bin/pyright --pythonpath $(BIN)/python $(API_SAMPLES)
	.venv/trio-typing/bin/mypy --config-file= --cache-dir .cache/mypy $(API_SAMPLES)

bench: .venv/base
	@$(BIN)/python -m benchmarks --only saving long paced start in-process

bench-coding: .venv/base
	@$(BIN)/python -m benchmarks.coding --record

bench-verdicts: .venv/base .venv/runners/ready
	@$(BIN)/python -m benchmarks.verdicts

bench-peers: .venv/base
	@$(BIN)/python -m benchmarks --peers --record
