PYTHON ?= python3
BIN := .venv/bin
# The editable install links each file, so it is redone when a directory gains or loses one.
LAYOUT := pyproject.toml $(shell find valdb cli sql alembic -type d -not -name __pycache__)
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict --editable

.PHONY: demo docs test lint test-programs kernels

demo: .venv/installed
	$(BIN)/valdb ingest examples
	$(BIN)/valdb report 1dpx
	$(BIN)/valdb compare membrane_model membrane_model_shifted
	$(BIN)/valdb report membrane_model_shifted --against membrane_model
	$(BIN)/python examples/simulate_map.py build/demo
	$(BIN)/valdb report build/demo/misbuilt.pdb --map build/demo/simulated.mrc --html build/demo/report.html

# Three processes keep two cores busy, for many tests wait on a server or a browser. Files run in
# path order, which starts the long acceptance tests first and ends with the short unit tests.
test: export OPENBLAS_NUM_THREADS = 1
test: export PYTHONDONTWRITEBYTECODE =
test:
	$(MAKE) --jobs 3 test-programs lint kernels
	PATH="$$PWD/.venv/programs/bin:$$PATH" $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Compile the common kernels during the lint, since every test process would wait for them.
kernels: .venv/installed-for-tests
	$(BIN)/python -P -c 'import valdb; valdb.assess("examples/membrane_model.pdb"); valdb.assess("examples/1dpx.pdb")'

# Regenerate the pages that are built from definitions and docstrings.
docs: .venv/installed
	$(BIN)/python -P docs/generate_glossary.py
	$(BIN)/python -P docs/generate_python_reference.py

# The browsers, the pooler, and the independent programs that the tests compare with. Where one
# cannot be installed, its tests are skipped.
test-programs: | $(BIN)/python
	@command -v chromium >/dev/null && command -v firefox-esr >/dev/null && command -v mkdssp >/dev/null \
	    && PATH="$$PATH:/usr/sbin" command -v pgbouncer >/dev/null \
	    || { apt-get update -qq && apt-get install -qq -y chromium firefox-esr dssp pgbouncer >/dev/null; } \
	    || echo "Install Chromium, Firefox, mkdssp and PgBouncer to run every test."
	@test -d .venv/programs \
	    || micromamba create --quiet --yes --prefix "$$PWD/.venv/programs" -c conda-forge docker-compose geckodriver \
	    || echo "Install Docker Compose and geckodriver to run every test."

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(LAYOUT) | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q build/__editable__*
	touch $@

# The tests import a small part of the dependencies, and Python compiles that part on first use.
.venv/installed-for-tests: $(LAYOUT) | $(BIN)/python
	$(INSTALL) '.[dev]' --no-compile
	@$(BIN)/python -m pip install --quiet freesasa || echo "freesasa needs a C compiler."
	$(BIN)/python -m compileall -q build/__editable__*
	touch $@ .venv/installed
