PYTHON ?= python3
PORT ?= 9092
S3_PORT ?= 8333
VENV ?= .venv
PEERS ?= .cache/bench-venv
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint bench kafka s3 clean

demo: $(VENV)/.golem
	$(BIN)/golem demo

# Three workers suit two cores, since the one that has the broker mostly waits.
test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# TOPICS narrows it: make bench TOPICS="ingest kafka"
bench: $(VENV)/.golem $(PEERS)/.bench
	BENCH_PYTHON=$(abspath $(BIN))/python $(PEERS)/bin/python -m benchmarks $(TOPICS)

kafka:
	$(PYTHON) -m dev.kafka --port $(PORT)

s3: $(VENV)/.golem
	$(BIN)/python -m dev.s3 --port $(S3_PORT)

clean:
	rm -rf $(VENV) .cache build dist golem-demo

$(VENV)/.golem: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) -e .
	$(BIN)/python -m compileall -q hdc storage pipeline
	touch $@

$(VENV)/.dev: $(VENV)/.golem
	$(BIN)/python $(INSTALL) -e ".[dev]"
	touch $@

# Apart, because the peers bring PyTorch and pandas, which slow every start.
$(PEERS)/.bench: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python $(INSTALL) -e ".[dev,bench]"
	touch $@
