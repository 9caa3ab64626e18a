# `make bench` prints every table; BENCH=NAME picks one. A bench_*.c is a program that one runs.

BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/bench_*.c))

.PHONY: bench
bench: $(BUILD)/signoff $(BENCH_PROGRAMS)
	@set -e; for name in $(BENCH); do \
		SIGNOFF_BINARY=$(abspath $<) PYTHONPATH=tests/e2e $(PYTHON) tests/bench/bench_$$name.py; \
	done

$(BUILD)/tests/bench/bench_%: $(BUILD)/tests/bench/bench_%.o $(BUILD)/libsignoff.a
	$(LINK) -o $@ $^ $(LDLIBS)
