PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: help install demo test test-all lint format docs bench bench-gpu

help:  ## list these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: .venv/installed  ## create .venv and install rl_sweeps in it

demo: .venv/installed  ## compare prioritised and uniform replay on CartPole, over 20 seeds
	$(BIN)/python launch.py -m algo=dqn buffer=per,uniform 'seed=range(20)'

test: .venv/installed-dev  ## run the tests
	$(BIN)/python -m pytest -n 2 -m "not slow"

test-all: .venv/installed-dev  ## run the slow tests too
	$(BIN)/python -m pytest -n 2

lint: .venv/installed-dev  ## check style, imports and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: .venv/installed-dev  ## fix style
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/installed  ## rewrite docs/config.md from the schemas
	$(BIN)/python docs/config_reference.py > docs/config.md

bench: .venv/installed-bench  ## time every feature beside its peer; ONLY=atari picks a part
	$(BIN)/python -m benchmarks $(ONLY)

bench-gpu: .venv/installed-dev .venv/installed-bench  ## run the CUDA tests and the GPU benchmark
	$(BIN)/python -m benchmarks gpu

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[$*]"
	@touch $@
