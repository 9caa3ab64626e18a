# `make fuzz` runs every libFuzzer target in turn; FUZZ=NAME picks one. A target's seeds, if it has
# any, are in tests/fuzz/seeds/NAME.

FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 60
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz
fuzz:
	$(MAKE) CC=clang BUILD=$(FUZZ_BUILD) CFLAGS='$(FUZZ_FLAGS)' \
		$(FUZZ:%=$(FUZZ_BUILD)/tests/fuzz/fuzz_%)
	@set -e; for name in $(FUZZ); do \
		mkdir -p $(FUZZ_BUILD)/corpus/$$name; \
		echo "fuzzing $$name for $(FUZZ_SECONDS) s"; \
		$(FUZZ_BUILD)/tests/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
			-verbosity=0 -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$$name- \
			$(FUZZ_BUILD)/corpus/$$name $$(ls -d tests/fuzz/seeds/$$name 2>/dev/null); \
	done

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(BUILD)/libsignoff.a
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)
