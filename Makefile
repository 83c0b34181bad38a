PYTHON ?= python3
SOURCE = envs agents inverse cli

.PHONY: demo test lint types

demo: .venv-demo/ready
	.venv-demo/bin/quantal demo

test: .venv/ready
	.venv/bin/pytest -q -n 2

BIN ?= .venv/bin
lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy cannot follow the mapping of folders to packages, so it reads them through links.
types:
	mkdir -p build/typing/quantal
	for folder in $(SOURCE); do ln -sfn ../../../$$folder build/typing/quantal/$$folder; done
	cd build/typing && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml $(SOURCE:%=-p quantal.%)

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[dev,learn,openspiel,dask]"
	touch $@
