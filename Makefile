VENV := .venv
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
EXTRAS ?= spark,model,fmm,plot,dev
SEED ?= 0

.PHONY: setup install demo test fuzz lint docs constraints

setup: install $(VENV)/warm ## make .venv, check for Java, fetch Spark's JARs and warm up

install: $(VENV)/installed $(VENV)/kernels
	@$(VENV)/bin/worldtrace jars --install >/dev/null

demo: setup ## build a lake from simulated drives, query it, train on it and report on it
	$(VENV)/bin/worldtrace demo

test: install $(VENV)/fmm ## the tests that need no servers
	$(VENV)/bin/pytest $(ARGS)

fuzz: install ## feed spoilt files to every reader; SEED=N spoils them in other ways
	rm -rf $(VENV)/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/checked-kernels $(VENV)/bin/python -m tests.fuzz --seed $(SEED) $(ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy -p worldtrace

$(VENV)/bin/uv: .python-version
	@command -v $(PYTHON) >/dev/null || { echo "error: install Python $(PYTHON_VERSION), or name it with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install --python $(VENV) --constraints constraints.txt --compile-bytecode --editable '.[$(EXTRAS)]'
	@touch $@

$(VENV)/warm: $(VENV)/installed jobs/jars.py | install
	$(VENV)/bin/worldtrace warm
	@touch $@

# Fetched here, as the tests call no host.
$(VENV)/fmm: pipelines/matching/fmm_server.py | $(VENV)/bin/uv
	$(VENV)/bin/uv run --quiet --no-config --script $< </dev/null
	@touch $@

# Numba's cache watches only a kernel's own file, and kernels call helpers in others.
$(VENV)/kernels: $(shell find pipelines model -name '*.py') | $(VENV)/bin/uv
	@find pipelines model -name '*.nb[ic]' -delete
	@touch $@

docs: $(VENV)/installed ## rewrite the pages that come from schemas/
	$(VENV)/bin/python docs/generate.py

constraints: | $(VENV)/bin/uv ## pin every dependency anew
	$(VENV)/bin/uv pip compile --quiet --upgrade --all-extras --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

include stack.mk
