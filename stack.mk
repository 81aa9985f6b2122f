# Airflow, and the tests of the whole stack. The Makefile includes this.

# Airflow has an environment of its own: its Spark provider installs another package under the name pyspark.
AIRFLOW_VENV := .venv-airflow
STACK_TOOLS := .venv-stack-tools
STACK_PYTEST = PATH="$(abspath $(VENV))/bin:$$PATH:$(abspath $(STACK_TOOLS))/bin" $(VENV)/bin/pytest -m stack

.PHONY: airflow airflow-constraints setup-airflow test-stack soak

airflow: setup-airflow ## start a local Airflow that runs the pipeline
	@airflow_dags/start.sh

setup-airflow: setup $(AIRFLOW_VENV)/installed

test-stack: setup-airflow $(STACK_TOOLS)/installed ## test with Airflow, a Spark cluster and an object store
	$(STACK_PYTEST) tests/stack $(ARGS)

soak: setup $(STACK_TOOLS)/installed ## 30 kills, a full disk and a lost object store; SEED=N draws others
	SOAK_SEED=$(SEED) $(STACK_PYTEST) --capture=no tests/stack/test_soak.py

$(AIRFLOW_VENV)/installed: airflow_dags/requirements.txt airflow_dags/constraints.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(AIRFLOW_VENV)
	$(VENV)/bin/uv pip install --quiet --python $(AIRFLOW_VENV) --compile-bytecode \
		--requirements $< --constraints airflow_dags/constraints.txt
	@touch $@

airflow-constraints: | $(VENV)/bin/uv ## pin Airflow's dependencies anew
	$(VENV)/bin/uv pip compile --quiet --upgrade --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate \
		airflow_dags/requirements.txt --output-file airflow_dags/constraints.txt

$(STACK_TOOLS)/installed:
	@command -v micromamba >/dev/null || { echo "error: install micromamba; it fetches SeaweedFS" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(STACK_TOOLS)) --channel conda-forge \
		seaweedfs=4.18 docker-compose=5.5 bubblewrap=0.11
	@touch $@
