# Each target sets up .venv first, with the versions in constraints.txt.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PIP_CONSTRAINT := $(CURDIR)/constraints.txt
# Most tests wait on one process at a time. Idle OpenMP threads must sleep, or they slow the other worker.
SIDE_BY_SIDE := --numprocesses 2 --dist worksteal
test test-slow: export OMP_WAIT_POLICY := passive

.PHONY: run test test-slow lint install

run: install
	.venv/bin/dvc repro

test: install
	.venv/bin/pytest $(SIDE_BY_SIDE) -m "not slow"

test-slow: install
	.venv/bin/pytest $(SIDE_BY_SIDE) -m slow

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt $(wildcard weakant/backbones/paper-*.txt)
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --upgrade pip
	.venv/bin/python -m pip install --quiet --no-warn-conflicts --editable ".[dev]"
	.venv/bin/weakant install-paper-models
	touch $@
