PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-real lint bench

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# The tests and benchmarks also need PyTorch, which the product does not.
.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/vad-jax demo

test: .venv/.installed-dev
	$(BIN)/pytest -q

test-real: .venv/.installed-dev
	$(BIN)/pytest -q -m real

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)
