# The embedded Triton needs Python 3.11 or 3.12.
PYTHON ?= $(firstword $(foreach name,python3.12 python3.11,$(shell $(name) -c 'print("$(name)")' 2>/dev/null)) python3)
BIN := .venv/bin
DATA ?= ../shared/data
# The ONNX Runtime of the serving image, beside the one in .venv.
CONTAINER_ONNXRUNTIME := $(shell grep -o 'onnxruntime==[0-9.]*' deploy/triton.Dockerfile)

# INPUT reaches the shell as a variable, so any file name is safe.
override INPUT := $(value INPUT)
export INPUT

.PHONY: demo test lint weights configs

demo: .venv/.all  ## Analyse INPUT, or a synthetic clip, into out/demo
ifeq ($(INPUT),)
	$(BIN)/python -m polypwatch_app.synthetic out/demo/synthetic.mp4
endif
	$(BIN)/polypwatch analyze --out out/demo -- "$${INPUT:-out/demo/synthetic.mp4}"

test: lint .tools/onnxruntime  ## Lint, check types and run the tests
	PATH="$$PATH:$$PWD/.tools/conda/bin:/usr/sbin" $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

weights: .venv/.all  ## Train the default weights again, into out/weights
	$(BIN)/polypwatch train --data "$(DATA)" --out out/trained
	$(BIN)/polypwatch calibrate --data "$(DATA)" --weights out/trained --sensitivity 0.98 --out out/weights

configs: .venv/.all  ## Write the text of model_repository/ again
	$(BIN)/python -m polypwatch_export.configs model_repository

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.all .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable '.[$*]'
	touch $@

.tools/onnxruntime: deploy/triton.Dockerfile | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ $(CONTAINER_ONNXRUNTIME)
	touch $@
