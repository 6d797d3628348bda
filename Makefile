NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null
# The python3 of macOS and of Ubuntu 22.04 is too old, and a newer one often lies beside it.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do $$p $(NEW_ENOUGH) && break; p=python3; done; echo $$p)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary -c constraints.txt -e

.PHONY: install demo test lint constraints

install: .venv/installed

.venv/bin/pip:
	@$(PYTHON) $(NEW_ENOUGH) || { echo "activemem needs Python 3.11 or later, and $(PYTHON) is not: install one, or name it with 'make PYTHON=...'" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/runnable: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) .
	touch $@

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/runnable

demo: .venv/runnable
	$(BIN)/activemem demo

test: install
	$(BIN)/python -m tests.networks
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the versions that are installed now. Some have no wheels for older Macs, where pip takes the newest that has.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		| sed -E 's/^(cryptography|llvmlite|numba|numpy|onnxruntime|opencv-contrib-python-headless|zeroconf)==.*/&; sys_platform != "darwin"/' \
		> constraints.txt
