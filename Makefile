# `make` builds build/signoff and installs nothing. README.md lists the other targets.

VERSION := 0.1.0
BUILD ?= build
PYTHON ?= /usr/bin/python3
CORES := $(shell nproc)
PYTEST_FLAGS ?= -q -n $(CORES)
LIBRARIES := ncursesw libseccomp jansson libpcre2-8 nettle libutf8proc

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
SOURCE_FLAGS := -std=gnu11 -I. -I$(BUILD) -D_GNU_SOURCE -DSIGNOFF_VERSION='"$(VERSION)"' \
	$(filter-out -D_XOPEN_SOURCE% -D_DEFAULT_SOURCE,$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null))
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)

# Loading these libraries would be a third of what `signoff submit` costs, so they are linked in.
# LINKAGE=shared uses the system's instead. The C library is always shared.
LINKAGE ?= static
libraries_shared = $(shell pkg-config --libs $(LIBRARIES))
libraries_static = -Wl,-Bstatic $(filter-out -ldl -lm -lpthread -pthread,$(libraries_shared)) \
	-Wl,-Bdynamic
LDLIBS = $(libraries_$(LINKAGE))

SOURCES := $(filter-out tui/main.c,$(sort $(shell find engine tui -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,\
	$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

.PHONY: all demo test test-unit test-e2e lint tidy clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/signoff

$(BUILD)/signoff: $(BUILD)/tui/main.o $(OBJECTS)
	$(LINK) -o $@ $^ $(LDLIBS)

$(BUILD)/libsignoff.a: $(OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/engine/sandbox/interpreters/prelude.o: engine/sandbox/interpreters/prelude.sh

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(BUILD)/libsignoff.a
	$(LINK) -o $@ $^ $(LDLIBS) -lcmocka

# These two install what is missing first, and then start again so that pkg-config sees it.
demo:
	@.ci/packages demo
	@$(MAKE) --no-print-directory -s -j$(CORES) all
	@$(BUILD)/signoff demo

test:
	@.ci/packages test
	@$(MAKE) --no-print-directory -s -j$(CORES) all $(UNIT_TESTS)
	@$(MAKE) --no-print-directory test-unit test-e2e

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

test-e2e: $(BUILD)/signoff
	SIGNOFF_BINARY=$(abspath $<) $(PYTHON) -B -m pytest -p no:cacheprovider tests/e2e $(PYTEST_FLAGS)

lint: tidy $(BUILD)/signoff
	$(PYTHON) tests/structure.py $(BUILD)
	clang-format --dry-run -Werror $$(find engine tui tests -name '*.[ch]')
	shellcheck $$(git grep -lE '^#!/.*\b(ba)?sh$$' -- ':!*.c' ':!*.py' ':!*.md')
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy --ignore-missing-imports \
		--allow-subclassing-any $$(git ls-files 'engine/*.py' 'docs/*.py')

FILES ?= $(shell find engine tui tests -name '*.c')
tidy: $(OBJECTS)
	@printf '%s\n' $(FILES) | xargs -P $(CORES) -I{} clang-tidy --quiet {} -- $(SOURCE_FLAGS) 2>&1 \
		| { ! grep -v 'warnings\? generated'; }

clean:
	rm -rf $(BUILD)

# A folder's own rules (embedded data, benchmarks, slow tests) stand beside its files.
include $(wildcard rules/*.mk tui/*/*.mk tests/*/*.mk)
-include $(wildcard $(OBJECTS:.o=.d) $(BUILD)/tui/main.d $(BUILD)/tests/*/*.d)
