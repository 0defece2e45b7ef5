PYTHON ?= python3
BIN := .venv/bin

# Python then compiles only the modules that are used, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-slow test-oldest lint reference

demo: .venv/installed
	$(BIN)/tfseq demo

# Each process holds TensorFlow, so their number is capped.
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test: .venv/installed-test
	$(BIN)/$(PYTEST) -m "not slow or core"

test-all: .venv/installed-test
	$(BIN)/$(PYTEST)

test-slow: .venv/installed-test
	$(BIN)/$(PYTEST) -m "slow and not core"

test-oldest: .venv-oldest/installed
	.venv-oldest/bin/$(PYTEST) -m "not slow"

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: .venv/installed-test
	$(BIN)/python -m tools.reference

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-test: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@ .venv/installed

.venv-oldest/installed: setup.cfg requirements-oldest.txt
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --no-compile -r requirements-oldest.txt --editable .
	touch $@
