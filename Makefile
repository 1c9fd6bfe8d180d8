# make          the seven stages on the sample; see sdtool/recipes/Makefile for other data
# make test     the tests
# make lint     ruff and mypy
# make bench    the benchmarks, on the data sets in the folder DATA
#
# Each sets up its own environment in .venv. To use one of yours, set BIN to its bin folder.

PYTHON ?= python3
VENV ?= .venv

ifndef BIN
BIN := $(CURDIR)/$(VENV)/bin
installed = $(VENV)/installed$1
endif

run: $(call installed)

include sdtool/recipes/Makefile

.PHONY: test lint bench

test: $(call installed,-test)
	"$(BIN)/python" -m pytest

lint: $(call installed,-lint)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

bench: $(call installed,-bench)
	"$(BIN)/python" -m benchmarks --data "$(or $(DATA),out/data)" $(ONLY)

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
