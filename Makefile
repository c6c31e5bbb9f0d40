PYTHON ?= python3
BIN := .venv/bin

# Tests and benchmarks start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install test lint bench

# Options go in ARGS, as in `make run ARGS="--port 8080"`.
run: .venv/runtime-installed
	@exec $(BIN)/loadtree serve $(ARGS)

install: .venv/dev-installed

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if command -v hadolint >/dev/null; then hadolint docker/Dockerfile; \
	else echo "Skipped docker/Dockerfile: hadolint is not on the PATH."; fi

bench: install
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "LoadTree needs Python 3.11 or later.")'
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -e .
	@touch $@

.venv/dev-installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -e ".[dev]"
	@touch $@ .venv/runtime-installed
