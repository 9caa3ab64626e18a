# `make test-vm`: the sandbox and workspace tests on Debian's stock kernel, with cgroup v2.

VM_TESTS ?= tests/vm $(patsubst %,tests/e2e/test_%.py,changes changes_random containment doctor \
	hosts image interpreters limits observation ordinary_work run_folder secrets)

.PHONY: test-vm
test-vm: $(BUILD)/signoff
	tests/vm/run.sh $(abspath $(BUILD)) $(PYTHON) -m pytest $(VM_TESTS) $(PYTEST_FLAGS)
