PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Optional parts to install for the tests, such as EXTRAS=test,quality
EXTRAS ?= test
comma = ,

DATA ?= data/corpora
RECIPES ?= paper dsr

.PHONY: demo test lint recipes benchmarks

demo: $(VENV)/.installed
	$(BIN)/tetrasim demo

test: $(VENV)/.installed-$(subst $(comma),+,$(EXTRAS))
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-benchmarks
	$(BIN)/python -m benchmarks $(PARTS)

# AN4= and FSDD= name local copies to use instead of downloading.
recipes: $(VENV)/.installed-amr+sox
	$(BIN)/python recipes/get_data.py "$(DATA)" $(if $(AN4),--an4 "$(AN4)") $(if $(FSDD),--fsdd "$(FSDD)")
	for name in $(RECIPES); do \
		$(BIN)/tetrasim experiment recipes/$$name.toml --data "$(DATA)" -o results/$$name || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(subst +,$(comma),$*)]"
	touch $@
