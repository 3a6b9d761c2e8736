PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Optional parts to install for the tests, such as EXTRAS=test,quality
EXTRAS ?= test
comma = ,

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/tetrasim demo

test: $(VENV)/.installed-$(subst $(comma),+,$(EXTRAS))
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(subst +,$(comma),$*)]"
	touch $@
