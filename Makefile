PYTHON ?= python$(shell cat .python-version)
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/acinus demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev .bench/lazyslide/.installed
	$(BIN)/python benchmarks/peers.py .bench/lazyslide/$(SCRIPTS)/python
	$(BIN)/python benchmarks/stages.py
	$(BIN)/python benchmarks/int8.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/exports.py
	$(BIN)/python benchmarks/figures.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/bags.py
	$(BIN)/python benchmarks/viewer.py
	$(BIN)/python benchmarks/worklist.py
	$(BIN)/python benchmarks/gpu.py

.bench/lazyslide/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/$(SCRIPTS)/python -m pip install --quiet lazyslide==0.13.0 openslide-bin openslide-python
	@touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[train,ray,dicom,dev]'
	@touch $@ .venv/.base
