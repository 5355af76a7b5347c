PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt
BENCH := $(BIN)/python -m benchmarks
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(AS_ROOT) apt-get update -qq && \
	$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends

# The real programs that the tests and benchmarks start, as command:package.
TEST_PROGRAMS := mosquitto:mosquitto mosquitto_sub:mosquitto-clients dbus-daemon:dbus-daemon \
	cc:gcc node:nodejs chromium:chromium
MISSING = $(foreach pair,$(TEST_PROGRAMS),$(if $(shell PATH="$$PATH:/usr/sbin"; \
	command -v $(word 1,$(subst :, ,$(pair)))),,$(word 2,$(subst :, ,$(pair)))))

# Tests start many processes, each of which would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE
# Unbuffered output would slow the commands that the benchmarks time.
unexport PYTHONUNBUFFERED

.PHONY: demo test pytest lint vm-test bench bench-real-time bench-cpu bench-long programs lock messages

demo: .venv/gateway-installed
	$(BIN)/herdgate demo

test: .venv/all-installed programs
	$(MAKE) --no-print-directory --jobs 2 lint pytest

# Many tests wait for a server or a browser, so there are more workers than cores.
pytest: .venv/all-installed programs
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

vm-test: .venv/all-installed
	tests/vm/run

# Each interface on a small input and on one ten times as large. docs/developer/figures.md has the results.
# The benchmarks in real time mostly wait, so the others run beside them. Those of wall time run alone.
bench: .venv/all-installed programs
	$(MAKE) --no-print-directory --jobs 2 --output-sync=line bench-real-time bench-cpu
	for cows in 1 10; do $(BENCH).totals --cows $$cows || exit; done
	for cows in 100 1000; do $(BENCH).pages $$cows || exit; done
	$(BENCH).herdtag_gateway pasture
	$(BENCH).daemon_stall

bench-real-time:
	$(BENCH).daemon_cpu --theengs ruuvi:30 ruuvi:300 herdtag:100 herdtag:1000 \
		connected:10 connected:100 connected:100 connected:100
	$(BENCH).relays --link herdtag --cows 1000 --minutes 2
	$(BENCH).relays --link herdtag --cows 10000 --minutes 8

bench-cpu:
	$(BENCH).commands
	$(BENCH).herd_import
	for cows in 50 500; do $(BENCH).backup --cows $$cows || exit; done
	$(BENCH).classify
	$(BENCH).python_interface
	$(BENCH).inference
	$(BENCH).training_time
	for cows in 100 1000; do $(BENCH).alerts_speed $$cows || exit; done
	for cows in 20 200; do $(BENCH).sync_backlog mqtt $$cows || exit; done
	$(BENCH).memory_profile
	for link in herdtag ruuvi; do $(BENCH).daemon_wear --link $$link --cows 500 --days 2 || exit; done
	$(BENCH).radio_herd --cows 30 205 --hours 2
	$(BENCH).herdtag_gateway milkings in-range

bench-long: .venv/all-installed programs
	$(BENCH).daemon_wear --link herdtag --cows 1000 --days 7
	$(BENCH).daemon_wear --link buffered --cows 500 --days 1
	$(BENCH).relays
	$(BENCH).kills
	$(BENCH).sync_kills

programs:
	$(if $(strip $(MISSING)),$(APT_INSTALL) $(MISSING))

# `make messages NEW=de` starts a language.
messages: .venv/all-installed
	$(BIN)/python -m gateway.messages.update_catalogues $(NEW)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--all-extras --group dev pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/gateway-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[phone,training]' --group dev
	touch $@ .venv/gateway-installed

include firmware/firmware.mk
