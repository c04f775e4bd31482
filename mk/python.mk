# Python programs on the interposer. `make test-python FILTER=word` runs the checks whose names match, on each MPI.

PYTHON ?= $(if $(wildcard /etc/debian_version),/usr/bin/python3,python3)
PYTHON_OUT := target/python
VENV := $(PYTHON_OUT)/venv
PYTHON_EXAMPLE := $(PYTHON_OUT)/app.py
PYTHON_SOURCES := $(wildcard src/bin/roving/*.py ult/src/inspect/*.py tests/python/*.py bench/python/*.py) $(PYTHON_EXAMPLE)

SETUP += setup-python
LINTS += lint-python
TESTS += test-python
BENCHES += bench-python

.PHONY: setup-python python-packages lint-python test-python bench-python

# The virtualenv has mpi4py's wheel, which chooses an MPI at import. Debian's mpi4py is linked to one.
python-packages:
	@scripts/install-packages python3-venv python3-mpi4py

$(VENV)/requirements.txt: tests/python/requirements.txt | python-packages
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --quiet --only-binary :all: --requirement $<
	cp $< $@

setup-python: python-packages $(VENV)/requirements.txt

$(PYTHON_EXAMPLE): docs/python.md
	@mkdir -p $(@D)
	sed -n '/^```python$$/,/^```$$/{//!p}' $< >$@

lint-python: setup-python $(PYTHON_EXAMPLE)
	$(VENV)/bin/ruff format --diff $(PYTHON_SOURCES)
	$(VENV)/bin/ruff check $(PYTHON_SOURCES)
	$(VENV)/bin/mypy --strict --cache-dir $(PYTHON_OUT)/mypy $(PYTHON_SOURCES)

test-python: setup-mpis setup-python pmpi-prefix $(PYTHON_EXAMPLE)
	set -e; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory pmpi-dev MPICC=$$compiler; \
		MPICC=$$compiler tests/python/with-mpi tests/python/run $(PMPI_PREFIX) $(VENV) $(PYTHON_EXAMPLE) '$(FILTER)'; \
	done

# A sample that fails on one MPI does not cost the other's rows.
bench-python: setup-mpis setup-python
	@status=0; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory --silent pmpi-prefix install-interposer MPICC=$$compiler PMPI_PREFIX=$(MPI_BENCH) \
			PREFIX=$(MPI_BENCH) DESTDIR= >&2 && \
		MPICC=$$compiler tests/python/with-mpi $(VENV)/bin/python bench/python/compare.py $(MPI_BENCH)/bin/roving \
			$(BENCH_ARGS) || status=1; \
	done; exit $$status
