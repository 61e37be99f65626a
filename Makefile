PYTHON ?= python3
NEWER_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: setup demo test test-slow test-real test-newest lint bench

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
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -m slow -n 2 --dist loadfile

# Python 3.11 gets the oldest JAX that we support, and later ones the newest.
test-newest:
	$(NEWER_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet '.[dev]'
	copy=$$(mktemp -d) && cp -r tests benchmarks docs pyproject.toml $$copy && cd $$copy && \
		"$(CURDIR)/.venv-newest/bin/pytest" -q -n 2 --dist loadfile

test-real: .venv/.installed-dev
	$(BIN)/pytest -q -m real

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)
