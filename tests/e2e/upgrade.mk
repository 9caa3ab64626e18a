# `make test-upgrade` builds 0.1.0 from this repository's history, has it write a state folder, and
# runs the upgrade test on that in place of the committed one.

RELEASE_COMMIT := 61fc8c5
RELEASE := $(abspath $(BUILD))/release

$(RELEASE)/build/signoff:
	@git cat-file -e $(RELEASE_COMMIT) || { echo "this needs a full clone" >&2; exit 1; }
	mkdir -p $(RELEASE)
	git archive $(RELEASE_COMMIT) | tar -xC $(RELEASE)
	.ci/packages upgrade
	$(MAKE) -C $(RELEASE) -j$(CORES) BUILD=build all

.PHONY: test-upgrade
test-upgrade: $(BUILD)/signoff $(RELEASE)/build/signoff
	$(PYTHON) -B tests/e2e/old_state.py $(RELEASE)/build/signoff $(RELEASE)/state.tar.gz
	SIGNOFF_OLD_BINARY=$(RELEASE)/build/signoff SIGNOFF_OLD_STATE=$(RELEASE)/state.tar.gz \
		SIGNOFF_BINARY=$(abspath $<) \
		$(PYTHON) -B -m pytest -p no:cacheprovider tests/e2e/test_upgrade.py $(PYTEST_FLAGS)
