PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ARGS ?=

.PHONY: setup run test lint docs gpu-check

setup: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

run: setup
	$(BIN)/python scripts/train.py $(ARGS)

# Many tests start Python anew. Where it may not write bytecode itself, each would compile the package again.
test: setup
	$(BIN)/python -m compileall -q relrir_torch studies benchmarks
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every page is read anew, so that each warning shows and each notebook runs.
docs: setup
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs --doctree-dir build/doctrees $(ARGS) . build/site

# This installs nothing: a GPU host's torch is usually built for its driver. It uses .venv if there is one.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)

gpu-check:
	$(GPU_PYTHON) scripts/gpu_check.py $(ARGS)
