# Every target sets up .venv first, MPI included. PYTHON=/path/to/python chooses the interpreter that makes it.
PYTHON ?= python$(file < .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test test-slow test-slurm test-hosts test-wheel lint benchmarks

run: .venv/with-mpich
	.venv/bin/mpirun -n 2 .venv/bin/python -m hpcuq.sample
	@$(if $(wildcard study.toml),true,.venv/bin/hpcuq screen > /dev/null)  # its runs put the nominal model in the report
	@.venv/bin/hpcuq report $(if $(wildcard study.toml),study,bfbt).results

test: .venv/with-test
	.venv/bin/python -m pytest -n 2

test-slow: .venv/with-test
	.venv/bin/python -m pytest -n 2 -m "slow and not slurm and not hosts"

test-slurm: .venv/with-test
	.venv/bin/python -m pytest -m slurm

test-hosts: .venv/with-test
	.venv/bin/python -m pytest -m hosts

test-wheel: .venv/with-test
	bash .ci/wheel

lint: .venv/with-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmarks: .venv/with-benchmarks
	set -e; for script in $$(grep -l __main__ benchmarks/*.py); do echo "== $$script"; .venv/bin/python $$script; done

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "hpcuq needs Python 3.14. Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

# One stamp for each extra. pip keeps what is already there, and builds Tasmanian (two minutes) only once.
.venv/with-%: setup.cfg | .venv/bin/python
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[mpich,$*]"
	@touch $@
