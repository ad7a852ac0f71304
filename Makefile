PYTHON ?= python3
PORT ?= 9092
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint bench kafka clean

demo: $(VENV)/.golem
	$(BIN)/golem demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# TOPICS narrows it: make bench TOPICS="ingest kafka"
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(TOPICS)

kafka:
	$(PYTHON) -m dev.kafka --port $(PORT)

clean:
	rm -rf $(VENV) .cache build dist golem-demo

$(VENV)/.golem: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	touch $@

$(VENV)/.dev: $(VENV)/.golem
	$(PIP) -e ".[dev]"
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(PIP) -e ".[bench]"
	touch $@
