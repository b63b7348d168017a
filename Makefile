PYTHON ?= python3
BIN := .venv/bin
NODE_CLIENT := tests/opcua/node

.PHONY: demo test pytest lint benchmarks faults constraints

demo: .venv/.run
	$(BIN)/brothwatch demo

test: lint pytest

# Huge pages are slow to come by on virtual machines.
# Tests often wait for a service or a browser, so three workers keep two cores busy.
pytest: .venv/.dev $(if $(shell command -v npm),$(NODE_CLIENT)/node_modules)
	$(BIN)/python -m compileall -q service drivers models migrations
	OMP_NUM_THREADS=1 NUMPY_MADVISE_HUGEPAGE=0 PYTHONDONTWRITEBYTECODE= \
		tests/with-postgres $(BIN)/pytest -n 3 --dist worksteal -q

# Types are checked as for Windows, so that whatever needs POSIX is an error.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

benchmarks: .venv/.benchmarks
	$(BIN)/python -m benchmarks

faults: .venv/.dev
	$(BIN)/python -m benchmarks.faults

constraints: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o constraints.txt

$(NODE_CLIENT)/node_modules: $(NODE_CLIENT)/package.json
	cd $(NODE_CLIENT) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev .venv/.benchmarks: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[$*]'
	touch $@
