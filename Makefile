PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint peers

demo: $(READY)
	$(BIN)/neurolcs demo

test: $(READY)
	$(BIN)/python -m compileall -q neurolcs  # for the many processes that the tests start
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

peers: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[peers]'

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
