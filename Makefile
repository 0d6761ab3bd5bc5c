PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint generated

demo: .venv/base
	$(BIN)/deadpan demo

test: .venv/dev
	$(BIN)/pytest -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/checkout && ln -sfn ../.. .venv/checkout/deadpan
	$(BIN)/pyright

generated: .venv/dev
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/messages.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/base
