# Each target sets up what it needs in .venv. It takes Python 3.10 or later and a C compiler.
PYTHON ?= python3
VENV ?= .venv
PEER ?= .venv-peer
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard runtime/*)

.PHONY: demo test test-install lint dev peer benchmark

demo: $(VENV)/.base
	$(BIN)/edgefire demo

test: dev
	$(BIN)/pytest -m "not install"

test-install: dev
	$(BIN)/pytest -m install

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: dev peer
	$(BIN)/python -m benchmarks.speed "$(EDGEFIRE_DATA)" --peer $(PEER)

dev: $(VENV)/.dev

peer: $(PEER)/.ready

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev,train,teach,links,terrain,openvino]"
	touch $@ $(VENV)/.base

# Ultralytics (AGPL) is a yardstick with an environment of its own. Its OpenVINO export needs
# torch.jit.trace, which torch 2.16 lacks.
$(PEER)/.ready:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet ultralytics==8.4.190 torch==2.14.1 torchvision==0.29.1 \
		nncf onnx onnxruntime onnxslim openvino
	$(PEER)/bin/opt_in_out --opt_out
	touch $@
