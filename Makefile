PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
XRT := build/xrt

.PHONY: bench test test-xrt lint

bench: $(VENV)/.installed
	$(BIN)/npubench run smoke

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8

test-xrt: $(VENV)/.installed-dev $(XRT)/.unpacked
	NPUBENCH_TEST_XRT=$(XRT) $(BIN)/pytest -q -n 2 tests/xrt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

$(XRT)/.unpacked: ci/unpack-xrt.sh
	rm -rf $(XRT)
	ci/unpack-xrt.sh $(XRT) $(MIRROR)
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.installed
