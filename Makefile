PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# Set on each command line, since the make that comes with macOS does not search an exported PATH.
RUN := PATH="$(BIN):$(CURDIR)/.tools/bin:$$PATH"

.PHONY: demo test lint serve bench

demo: .venv/installed
	@$(RUN) onrecord demo

test: .venv/developing
	@$(RUN) scripts/install-program redis-server openssl chromium
	$(RUN) pytest -n 2

lint: .venv/developing
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

serve: .venv/installed
	@$(RUN) scripts/install-program redis-server
	@$(RUN) onrecord serve

bench: .venv/developing
	@$(RUN) scripts/install-program redis-server
	$(RUN) python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "onrecord needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-program python3-venv
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/developing: .venv/installed
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
