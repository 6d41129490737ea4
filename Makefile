PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# One thread each: BLAS threads that spin would halve the other process's speed.
IN_TWO := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: install demo test test-slow test-cluster lint format bench gpu-check schema other-torch

install: $(READY)

# LMVCAT_TORCH chooses torch's build (see clusters/torch.sh). Another one than before reinstalls.
OTHER_TORCH := $(if $(filter-out $(shell cat .venv/torch-build 2>/dev/null),$(LMVCAT_TORCH)),other-torch)

$(READY): pyproject.toml constraints.txt $(OTHER_TORCH)
	rm -f $@
	$(PYTHON) -m venv .venv
	LMVCAT_TORCH=$(LMVCAT_TORCH) bash clusters/torch.sh
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/lmvcat-sweep studies/demo.yaml

test: $(READY)
	$(IN_TWO) -m 'not slow and not cluster'

test-slow: $(READY)
	$(IN_TWO) -m slow

test-cluster: $(READY)
	$(BIN)/pytest -m cluster

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/python -m benchmarks

# It installs nothing, so that it runs on a node with no network. ARGS names parts, or is --list.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check $(if $(DATA),--data "$(DATA)") $(ARGS)

schema: $(READY)
	$(BIN)/python -m orchestrator.study.json_schema > docs/study.schema.json
