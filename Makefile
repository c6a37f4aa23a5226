PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# Set on each command line, since the make that comes with macOS does not search an exported PATH.
RUN := PATH="$(BIN):$(CURDIR)/.tools/bin:$$PATH"

# Each tool that a recipe runs has an environment of its own.
TOOLS := $(patsubst tests/recipes/%/setup.sh,.recipes/%/installed,$(wildcard tests/recipes/*/setup.sh))

.PHONY: demo test recipes lowest lint serve bench

demo: .venv/installed
	@$(RUN) onrecord demo

test: .venv/developing
	@$(RUN) scripts/install-program redis-server minio-server openssl chromium firefox nginx
	$(RUN) pytest -n 2

recipes: .venv/developing $(TOOLS)
	$(RUN) pytest tests/recipes $(ARGS)

lowest: .venv/developing
	@$(RUN) scripts/install-program redis-server minio-server openssl chromium firefox nginx
	$(RUN) uv venv --quiet --clear --python "$(BIN)/python" .lowest
	$(RUN) uv pip compile --quiet --python .lowest --resolution lowest-direct pyproject.toml > .lowest/constraints.txt
	$(RUN) uv pip install --quiet --python .lowest --constraint .lowest/constraints.txt --editable '.[dev]'
	PATH="$(CURDIR)/.lowest/bin:$(CURDIR)/.tools/bin:$$PATH" pytest -n 2 $(ARGS)

lint: .venv/developing
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

serve: .venv/installed
	@$(RUN) scripts/install-program redis-server
	@$(RUN) onrecord serve

bench: .venv/developing
	@$(RUN) scripts/install-program redis-server minio-server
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

.recipes/%/installed: tests/recipes/%/requirements.txt | .venv/developing
	$(RUN) uv venv --quiet --clear --python "$(BIN)/python" $(@D)
	$(RUN) uv pip install --quiet --python $(@D) --requirement $<
	@touch $@

.recipes/%/installed: tests/recipes/%/package.json
	@$(RUN) scripts/install-program nodejs
	mkdir -p $(@D) && cp $< $(@D)
	$(RUN) npm install --prefix $(@D) --no-audit --no-fund --loglevel error
	@touch $@
