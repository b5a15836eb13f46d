# Each target sets up what it needs under .venv/ and node_modules/.

PYTHON ?= python3
DATA ?= data
# The newest Python that Numba supports. Where it is not on PATH, micromamba fetches it.
NEWEST := 3.15
NEWEST_PYTHON ?= $(or $(shell command -v python$(NEWEST)),.venv/python$(NEWEST)/bin/python)
# pip compiles llama.cpp, which takes minutes. Banister has no use for its vision library.
export CMAKE_ARGS ?= -DLLAVA_BUILD=OFF
SERVER_sglang := sglang==0.5.23
SERVER_vllm := vllm==0.36.0
TYPESCRIPT := typescript@5.9.3

BIN := .venv/bin
PIP := -m pip install --quiet --no-compile
INSTALL := $(BIN)/python $(PIP) --constraint constraints.txt --editable
PYTEST := -m pytest --numprocesses 2 --dist loadfile

.PHONY: test test-docs test-clients test-servers test-versions test-lowest test-newest lowest newest lint demo bench answers fuzz clean

test: lint .venv/.has-mistral node_modules/typescript
	$(BIN)/python $(PYTEST) --durations 10

# All the manual's examples, with its shell commands and larger models.
test-docs: .venv/.has-dev node_modules/typescript
	BANISTER_ALL_EXAMPLES=1 $(BIN)/python -m pytest tests/test_docs.py

# Agent libraries, with their defaults, against a server. Their pins stay out of the main environment.
test-clients: .venv/.has-dev .venv/clients/.installed
	BANISTER_CLIENTS=.venv/clients $(BIN)/python -m pytest tests/clients

# The plug-ins in real servers on the CPU, each in an environment of its own.
test-servers: .venv/.has-dev .venv/sglang/.has-server .venv/vllm/.has-server
	$(BIN)/python -m pytest tests/servers --environments=.venv --data=$(DATA) --capture no

# Every test on the lowest versions that pyproject.toml allows, and the core's on the newest Python.
test-versions: test-lowest test-newest

test-lowest test-newest: test-%: % node_modules/typescript
	.venv/$*/bin/python $(PYTEST) $(TESTS)

lowest: | .venv/lowest/bin/python
	grep -oE '[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/(\[.*\])?>=/==/' > .venv/lowest/constraints.txt
	$| $(PIP) --constraint .venv/lowest/constraints.txt --editable ".[test]"

newest: | .venv/newest/bin/python
	$| $(PIP) --editable ".[test-core]"

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.has-transformers
	$(BIN)/python examples/demo.py

bench: .venv/.has-bench .venv/.has-mistral
	$(BIN)/python -m benchmarks.speed --data $(DATA)

answers: .venv/.has-bench
	$(BIN)/python -m benchmarks.answers.tasks --data $(DATA) $(if $(MODEL),--model $(MODEL))

# FUZZ may name targets or set the time for each, as in FUZZ="schemas --seconds 60".
fuzz: .venv/.has-fuzz
	$(BIN)/python -m benchmarks.fuzz $(FUZZ)

clean:
	rm -rf .venv build/llama.cpp node_modules

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/clients/.installed: tests/clients/requirements.txt tests/clients/package.json | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP) --requirement $<
	cp tests/clients/package.json $(@D)
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund
	touch $@

.venv/lowest/bin/python:
	$(PYTHON) -m venv .venv/lowest

.venv/newest/bin/python: | $(filter .venv/%,$(NEWEST_PYTHON))
	$(NEWEST_PYTHON) -m venv .venv/newest

.venv/python$(NEWEST)/bin/python:
	@command -v micromamba > /dev/null || { echo "Set NEWEST_PYTHON to a Python $(NEWEST)"; exit 1; }
	micromamba create --yes --quiet --prefix ./.venv/python$(NEWEST) --channel conda-forge python=$(NEWEST)

# Its pins clash with current NumPy, so it is in no extra. The other two are what it imports.
.venv/.has-mistral: | $(BIN)/python
	$(BIN)/python $(PIP) --no-deps mistral-common==1.13.1 pydantic-extra-types==2.11.1 pycountry
	touch $@

.venv/%/.has-server: tests/servers/%.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP) --requirement $< --editable . --editable tests/servers/on_cpu
	$(@D)/bin/python $(PIP) --no-deps $(SERVER_$*)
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
