PYTHON ?= python3
NEWER_PYTHON ?= python3.12

# The JAX build for the first NVIDIA card, if any. CUDA 13 needs Turing or later, and driver 580.
GPU ?= $(shell nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null \
	| awk -F, 'NR == 1 && $$1 + 0 { print ($$1 + 0 < 7.5 ? "cuda12-pascal" : $$2 + 0 < 580 ? "cuda12" : "cuda13") }')
# The tests and benchmarks also need PyTorch, whose CUDA 13 libraries would replace JAX's own. So
# beside a GPU they get a second environment, in which JAX uses the GPU only with CUDA 13 too.
DEV := $(if $(GPU),.venv-dev,.venv)
DEV_EXTRAS := dev
ifeq ($(GPU),cuda13)
DEV_EXTRAS := dev,cuda13
endif
BIN := $(DEV)/bin

.PHONY: setup demo test test-slow test-real test-newest lint bench

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.$(if $(GPU),[$(GPU)])'
	touch $@

$(DEV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(BIN)/python -m pip install --quiet --editable '.[$(DEV_EXTRAS)]'
	touch $@

demo: setup
	.venv/bin/vad-jax demo

test: $(DEV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: $(DEV)/.installed-dev
	$(BIN)/pytest -q -m slow -n 2 --dist loadfile

# Python 3.11 gets the oldest JAX that we support, and later ones the newest.
test-newest:
	$(NEWER_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet '.[dev]'
	copy=$$(mktemp -d) && cp -r tests benchmarks docs pyproject.toml $$copy && cd $$copy && \
		"$(CURDIR)/.venv-newest/bin/pytest" -q -n 2 --dist loadfile

test-real: $(DEV)/.installed-dev
	$(BIN)/pytest -q -m real

lint: $(DEV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(DEV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)
