PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test quick lint format reference lock

setup: $(READY) $(if $(filter 1,$(GPU)),$(READY)-gpu)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "Headrace needs Python 3.11 to 3.13: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$$(grep '^uv==' requirements.lock)"
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	$(BIN)/python -m compileall -q beam_jobs pipeline_runtime training
	touch $@

$(READY)-gpu: $(READY) requirements-gpu.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements-gpu.lock
	touch $@

demo: setup
	$(BIN)/headrace demo

test: setup
	$(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder --durations=15

quick: setup
	$(BIN)/pytest -q -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

reference: setup
	$(BIN)/python -m docs.generator

lock:
	$(BIN)/uv pip compile pyproject.toml --extra all --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
	$(BIN)/uv pip compile pyproject.toml --extra gpu --constraint requirements.lock \
		--constraint requirements-gpu.lock --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
		--no-header --no-annotate --quiet > gpu.lock.tmp
	grep '^nvidia-' gpu.lock.tmp > requirements-gpu.lock && rm gpu.lock.tmp
