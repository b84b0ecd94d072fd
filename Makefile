# The embedded Triton needs Python 3.11 or 3.12.
PYTHON ?= $(firstword $(foreach name,python3.12 python3.11,$(shell $(name) -c 'print("$(name)")' 2>/dev/null)) python3)
BIN := .venv/bin
DATA ?= ../shared/data
# The ONNX Runtime of the serving image, beside the one in .venv.
CONTAINER_ONNXRUNTIME := $(shell grep -o 'onnxruntime==[0-9.]\+' deploy/triton.Dockerfile)

# INPUT reaches the shell as a variable, so any file name is safe.
override INPUT := $(value INPUT)
export INPUT

.PHONY: demo test lint weights configs pictures constraints

demo: .venv/.all  ## Analyse INPUT, or a synthetic clip, into out/demo
ifeq ($(INPUT),)
	$(BIN)/python -m polypwatch_app.media.demo_clip out/demo/synthetic.mp4
endif
	$(BIN)/polypwatch analyze --out out/demo -- "$${INPUT:-out/demo/synthetic.mp4}"

test: lint .tools/onnxruntime $(if $(shell command -v npm),examples/node/node_modules)  ## Lint, check types and run the tests
	PATH="$$PATH:$$PWD/.tools/conda/bin:/usr/sbin" $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

weights: .venv/.all  ## Train weights from the pretrained backbones, into out/weights
	$(BIN)/polypwatch train --data "$(DATA)" --clips "$(DATA)/videos-train" --out out/weights

configs: .venv/.all  ## Write the text of model_repository/ again
	$(BIN)/python -m polypwatch_export.configs model_repository

pictures: .venv/.dev  ## Take the manual's screenshots again, from the synthetic clip
	$(BIN)/python docs/pictures/take.py

# PyTorch pins its own CUDA libraries, and an install without CUDA has none.
constraints:  ## Pin the versions that .venv has now
	echo '# The versions that are tested together. `make constraints` writes this file.' > constraints.txt
	$(BIN)/pip freeze --exclude-editable | grep -Ev '^(cuda-|nvidia-(cu|nccl|nv)|triton==)' >> constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.all .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --constraint constraints.txt --editable '.[$*]'
	touch $@

.tools/onnxruntime: deploy/triton.Dockerfile | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ $(CONTAINER_ONNXRUNTIME)
	touch $@

examples/node/node_modules: examples/node/package-lock.json
	cd examples/node && npm ci --ignore-scripts --no-audit --no-fund
	touch $@
