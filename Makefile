# Each target sets up what it needs under .venv/ and node_modules/.

PYTHON ?= python3
DATA ?= data
TYPESCRIPT := typescript@5.9.3

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: test lint demo bench clean

test: lint node_modules/typescript
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.has-banister
	$(BIN)/python examples/demo.py

# Only the vocabulary file of mistral-common is used, and its pins clash with current NumPy.
bench: .venv/.has-bench
	$(BIN)/python -m pip install --quiet --no-deps mistral-common==1.13.1
	$(BIN)/python -m benchmarks.speed --data $(DATA)

clean:
	rm -rf .venv node_modules

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-banister: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@

node_modules/typescript:
	@if command -v npm > /dev/null; then \
		npm install --prefix . --no-save --no-package-lock --no-audit --no-fund $(TYPESCRIPT); \
	else \
		echo "npm was not found: the tests that need the TypeScript compiler will be skipped"; \
	fi
