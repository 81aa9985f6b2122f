VENV := .venv
PYTHON ?= $(firstword $(foreach name,python3.11 python3.12 python3,$(shell $(name) -c '' 2>/dev/null && echo $(name))))
EXTRAS ?= spark,model,fmm,plot,dev
SEED ?= 0

.PHONY: setup demo test fuzz lint docs constraints

setup: $(VENV)/installed $(VENV)/kernels ## make .venv, check for Java and fetch Spark's JARs
	@$(VENV)/bin/worldtrace jars >/dev/null

demo: setup ## build a lake from simulated drives, query it, train on it and report on it
	$(VENV)/bin/worldtrace demo

test: setup ## the tests that need no servers
	$(VENV)/bin/pytest $(ARGS)

fuzz: setup ## feed spoilt files to every reader; SEED=N spoils them in other ways
	rm -rf $(VENV)/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/checked-kernels $(VENV)/bin/python -m tests.fuzz --seed $(SEED) $(ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy -p worldtrace

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: Python 3.11 or later is needed")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install --python $(VENV) --constraints constraints.txt --compile-bytecode --editable '.[$(EXTRAS)]'
	@touch $@

# Numba's cache watches only a kernel's own file, and kernels call helpers in others.
$(VENV)/kernels: $(shell find pipelines model -name '*.py') | $(VENV)/bin/uv
	@find pipelines model -name '*.nb[ic]' -delete
	@touch $@

docs: $(VENV)/installed ## rewrite the pages that come from schemas/
	$(VENV)/bin/python docs/generate.py

constraints: | $(VENV)/bin/uv ## pin every dependency anew
	$(VENV)/bin/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

include stack.mk
