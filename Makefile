PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, which is quicker, so let Python cache the modules that it does import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo docs test

# The README's figures for tables. ARGS=--quick takes one dataset for each job, and ARGS=--unseen the first tries.
bench: .venv/bench
	$(BIN)/python benchmarks/fetch_data.py lab screens spectra tabular unseen
	$(BIN)/python benchmarks/headlines.py $(ARGS)

demo: .venv/core
	$(BIN)/twoviews demo

# The API index is made by importing the package, so this needs every extra.
docs: .venv/everything
	$(BIN)/mkdocs build --strict

test: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[bench]'
	touch $@ .venv/core

# The tests compare results with peers at tight tolerances, so they run on one known PyTorch.
.venv/everything: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.[app,bench,deep,cells,spectra,dask,docs,test,peers]' torch==2.14.1 torchvision==0.29.1
	touch $@ .venv/core .venv/bench
