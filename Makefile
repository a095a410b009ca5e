PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint benchmark gpu

demo: .venv/installed
	$(BIN)/raygleason demo

test: .venv/installed-dev
	$(BIN)/pytest -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks

gpu: .venv/installed-dev
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks gpu-encoder gpu-folds gpu-cohort

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch .venv/installed $@
