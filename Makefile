PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-extras lint

demo: .venv/dev
	$(BIN)/maskshed demo

test: .venv/dev
	$(BIN)/pytest

# Needs Chromium on the PATH.
test-extras: .venv/extras
	$(BIN)/pytest tests/extras

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/extras: .venv/dev
	$(BIN)/pip install --quiet --editable ".[fit]" "torch==2.13.0"
	touch $@
