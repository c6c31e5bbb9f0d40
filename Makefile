PYTHON ?= python3
BIN := .venv/bin
# uv installs in a third of pip's time. It does not read pip's settings, so behind a mirror pip takes over.
install_with = $(BIN)/uv pip install --python $(BIN)/python $(1) || $(BIN)/python -m pip install $(1)
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

# Tests and benchmarks start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install quick test compile lint bench image-check

# Options go in ARGS, as in `make run ARGS="--port 8080"`.
run: .venv/runtime-installed
	@exec $(BIN)/loadtree serve $(ARGS)

install: .venv/dev-installed

quick: compile
	$(PYTEST) -m "not slow" $(ARGS)

test: install
	@$(MAKE) --no-print-directory --jobs 2 lint compile
	$(PYTEST) $(ARGS)

# Fills Numba's cache, or the tests' processes would all compile the same kernels at once.
compile: install
	$(BIN)/python -c "import threading, webapp.warm_up as w; w.warm_up(threading.Event())"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if command -v hadolint >/dev/null; then hadolint docker/Dockerfile; \
	else echo "Skipped docker/Dockerfile: hadolint is not on the PATH."; fi

bench: install
	$(BIN)/python -m benchmarks

# Needs root, buildah, debootstrap and Compose; with CI set, a check that is skipped fails.
# The containers get a network of their own, and end with it.
image-check: install
	docker/build-with-buildah
	unshare --net --pid --fork --kill-child --mount-proc sh -c \
		'ip link set lo up && CI=true $(BIN)/pytest -q -s tests/operations/image_check.py'

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "LoadTree needs Python 3.11 or later.")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/runtime-installed: pyproject.toml requirements.txt | $(BIN)/uv
	$(call install_with,-e .)
	@touch $@

.venv/dev-installed: pyproject.toml requirements.txt | $(BIN)/uv
	$(call install_with,-e ".[dev]")
	@touch $@ .venv/runtime-installed
