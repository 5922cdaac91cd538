PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests in which the versions of other libraries matter most.
AT_THE_EDGES := tests/data tests/tally tests/estimator/test_classifier.py \
	tests/cli/files/test_opening.py tests/cli/files/test_formats.py tests/rules/test_sql.py \
	tests/cli/test_printing.py tests/report/test_tables.py tests/report/test_result.py \
	tests/report/test_page.py::test_plots_overlay_with_a_legend_and_take_styles tests/test_install.py
# Each of two workers has a core, so threads of their own would only wait on each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-slow test-databases test-spark test-integrations test-oldest test-install lint examples docs

demo: $(VENV)/.installed
	$(BIN)/cutline tune examples/scores.csv --label label --score score

test: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2

test-slow: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2 -m slow

test-databases: $(VENV)/.test
	.ci/with-databases $(BIN)/python -m pytest -m database

test-spark: $(VENV)/.test $(VENV)/.spark
	$(BIN)/python -m pytest -m spark

test-integrations: $(VENV)/.test $(VENV)/.integrations
	$(BIN)/python -m pytest -m integration

test-oldest: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-oldest
	$(BIN)/uv pip install --quiet --python $(VENV)-oldest --resolution lowest-direct --editable ".[test]"
	$(BIN)/uv pip check --python $(VENV)-oldest
	$(ONE_THREAD) $(VENV)-oldest/bin/python -m pytest -n 2 $(AT_THE_EDGES)

test-install: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet uv
	.ci/try-installs $(abspath $(BIN))

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

examples: $(VENV)/.test
	MPLBACKEND=agg $(BIN)/python docs/run_examples.py README.md $(filter-out docs/reference.md,$(wildcard docs/*.md))

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --nitpicky --fresh-env docs build/docs

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One stamp for each extra in pyproject.toml, such as $(VENV)/.bench.
$(VENV)/.%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --constraint .ci/pins.txt --editable ".[$*]"
	touch $@
