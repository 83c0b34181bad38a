PYTHON ?= python3
SOURCE = envs agents inverse cli

BIN ?= .venv/bin
# The tools are installed on first use, unless BIN names another environment.
TOOLS = $(if $(filter .venv/bin,$(BIN)),.venv/ready)

.PHONY: demo test lint types dist wheel bench

demo: .venv-demo/ready
	.venv-demo/bin/quantal demo

test: .venv/ready
	.venv/bin/pytest -q -n 2

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/imports.py

# mypy cannot follow the mapping of folders to packages, so it reads them through links.
types: $(TOOLS)
	mkdir -p build/typing/quantal
	for folder in $(SOURCE); do ln -sfn ../../../$$folder build/typing/quantal/$$folder; done
	cd build/typing && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml $(SOURCE:%=-p quantal.%)

dist:
	rm -rf dist
	$(PYTHON) -m venv build/venv
	build/venv/bin/pip wheel -q --no-deps --wheel-dir dist .

wheel: dist
	PYTHON=$(PYTHON) .ci/install dist/*.whl

bench: .venv/bench
	.venv/bin/python benchmarks/speed.py

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[dev,learn,openspiel,dask]"
	touch $@

.venv/bench: .venv/ready
	.venv/bin/pip install -q -e ".[bench]"
	touch $@
