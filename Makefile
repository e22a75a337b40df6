# Every target sets up what it needs, given only Python 3.11+, git and make.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := acp,mcp,postgres,server,temporal

.PHONY: demo test test-cluster simulate crash-test lint bench bench-peers

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/base: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[$(EXTRAS)]' --group test --group lint
	@touch $@

demo: .venv/base
	@$(BIN)/quintet demo

test: .venv/dev
	$(BIN)/pytest -q -n auto

# It starts a PostgreSQL and a Temporal of its own. The first must be installed; micromamba fetches the second.
test-cluster: .venv/dev
	@command -v temporal >/dev/null || test -x .venv/temporal/bin/temporal || \
		micromamba create --yes --quiet --prefix $(CURDIR)/.venv/temporal --channel conda-forge temporalio-cli
	$(BIN)/pytest -q tests/cluster

simulate: .venv/base
	@$(BIN)/python -m tests.simulation --seeds 10000

crash-test: .venv/base
	@$(BIN)/python -m tests.simulation.kills --kills 200

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/base
	@$(BIN)/python -m benchmarks --only saving long paced start in-process

bench-peers: .venv/base
	@$(BIN)/python -m benchmarks --peers --record
