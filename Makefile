PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8
XRT := build/xrt
ACTIONLINT := build/actionlint

# pip would spend most of its time on the bytecode of modules that nothing imports. So Python
# compiles each module when it is first imported, and must be free to keep it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench test test-all test-bounds test-xrt lint lint-workflows gate baseline

bench: $(VENV)/.installed
	$(BIN)/npubench run smoke

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

# The compiled engine checks no index unless it is told to.
test-bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q tests/simulator

test-xrt: $(VENV)/.installed-dev $(XRT)/.unpacked
	NPUBENCH_TEST_XRT=$(XRT) $(BIN)/pytest -q -n 2 tests/xrt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

lint-workflows: $(ACTIONLINT)/bin/actionlint
	$< -config-file ci/actionlint.yaml ci/workflows/*.yml

gate: $(VENV)/.installed
	$(BIN)/python ci/baseline.py

baseline: $(VENV)/.installed
	$(BIN)/python ci/baseline.py --accept

$(ACTIONLINT)/bin/actionlint:
	micromamba create --quiet --yes --prefix $(abspath $(ACTIONLINT)) --channel conda-forge actionlint

$(XRT)/.unpacked: ci/unpack-xrt.sh
	rm -rf $(XRT)
	ci/unpack-xrt.sh $(XRT) $(MIRROR)
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.installed
