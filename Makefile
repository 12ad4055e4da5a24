PYTHON ?= python3
BIN := .venv/bin
# vLLM works only with the torch and transformers that it brought, which our pins would replace.
PINS = $(if $(wildcard .venv/lib/*/site-packages/vllm),,--constraint constraints.txt)
INSTALL = $(BIN)/python -m pip install --quiet $(PINS)
LATEST := .venv-latest/bin/python -m pip install --quiet --constraint .venv-latest/torch.txt

.PHONY: quickstart test lint test-gpu test-cluster test-latest benchmarks

# Further fields go in ARGS: make quickstart ARGS="--entropy_controller none"
quickstart: .venv/.base
	$(BIN)/rlvr-entropy train quickstart $(ARGS)

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-gpu: .venv/.dev
	$(BIN)/pytest -m gpu $(ARGS)

test-cluster: .venv/.dev
	$(BIN)/pytest -m cluster $(ARGS)

# Past the bounds in pyproject.toml, to see whether they can be raised. Only torch stays pinned.
test-latest:
	$(PYTHON) -m venv .venv-latest
	grep -E '^torch==' constraints.txt >.venv-latest/torch.txt
	$(LATEST) --editable . pytest hypothesis
	$(LATEST) --upgrade trl transformers
	.venv-latest/bin/python -m pip list 2>/dev/null | grep -E '^(trl|transformers) '
	.venv-latest/bin/pytest --quiet tests/training/test_trl_contract.py $(ARGS)

benchmarks: .venv/.dev
	$(BIN)/python benchmarks/step.py quickstart
	$(BIN)/python benchmarks/step.py realistic-cpu
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/report_size.py

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable ".[dev,mujoco]"
	touch $@
