PYTHON ?= python3
VENV ?= .venv
ifeq ($(OS),Windows_NT)
BIN := $(VENV)/Scripts
else
BIN := $(VENV)/bin
endif

.PHONY: demo test lint benchmarks bytecode

demo: $(VENV)/.core bytecode
	$(BIN)/python examples/demo.py

# Four workers even on two cores, since many tests wait for a server. tests/conftest.py sets their order.
test: $(VENV)/.test bytecode
	$(BIN)/python -m pytest -n 4 --dist loadgroup --no-loadscope-reorder $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All, or some: make benchmarks ONLY="commands engine:chains,dagster". Peers are installed if they take part.
comma := ,
PEERS := $(if $(ONLY),$(if $(filter engine engine:--million,$(ONLY)),snakemake dagster, \
	$(filter snakemake dagster,$(subst $(comma), ,$(subst :, ,$(ONLY))))),snakemake dagster)
benchmarks: $(VENV)/.benchmarks $(PEERS:%=build/%/.installed)
	@$(BIN)/python benchmarks/run.py $(ONLY)

# Each gets an environment of its own, since it pins libraries that the extras use.
build/%/.installed:
	$(PYTHON) -m venv $(@D) && $(@D)/bin/python -m pip install --quiet $*
	touch $@

# An editable install has none, and under PYTHONDONTWRITEBYTECODE every command would compile tidewheel again.
bytecode: | $(VENV)/pyvenv.cfg
	$(BIN)/python -m compileall -q -x template src

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.benchmarks: $(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
