PYTHON ?= python3
BIN := .venv/bin
# Any torch that the extras admit will do; CI names the one that it tests with.
TORCH ?= torch

.PHONY: demo test test-extras test-wheel test-lowest lint

demo: .venv/base
	$(BIN)/maskshed demo

test: .venv/dev
	$(BIN)/pytest

# The methods with pretrained models, fitting, the notebooks, the report in a browser and TrackEval.
# Needs Chromium on the PATH, and downloads 180 MB of weights from the model hub.
test-extras: .venv/extras
	$(BIN)/pytest tests/extras
	$(BIN)/pytest tests/stages -m models

test-wheel: .venv/base
	PYTHON=$(abspath $(BIN)/python) .ci/check-wheel

test-lowest:
	PYTHON=$(PYTHON) .ci/check-lowest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# TrackEval asks for the GUI build of OpenCV, which breaks the headless one, and timm for torchvision.
.venv/extras: .venv/dev
	$(BIN)/pip install --quiet --editable ".[fit,keyframe,dev-extras]" "$(TORCH)"
	$(BIN)/pip install --quiet --no-deps "trackeval==1.3.0" "timm==1.1.0"
	touch $@
