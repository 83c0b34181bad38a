PYTHON ?= python3
SOURCE = envs agents inverse cli

BIN ?= .venv/bin
# The tools are installed on first use, unless BIN names another environment.
TOOLS = $(if $(filter .venv/bin,$(BIN)),.venv/ready)
INTO_OLDEST = UV_SYSTEM_CERTS=1 build/venv/bin/uv pip install -q --python build/oldest/bin/python

.PHONY: demo test lint types dist wheel oldest bench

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

# The wheel, with each dependency at the oldest version that pyproject.toml allows.
oldest: dist
	build/venv/bin/pip install -q uv
	build/venv/bin/uv venv -q --clear --python build/venv/bin/python build/oldest
	$(INTO_OLDEST) --resolution lowest-direct -r pyproject.toml
	$(INTO_OLDEST) dist/*.whl pytest hypothesis
	build/oldest/bin/pytest -q -p no:cacheprovider -W ignore::DeprecationWarning @.ci/oldest-tests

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
