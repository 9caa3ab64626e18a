# `make test-vm`: the sandbox and workspace tests on Debian's stock kernel, with cgroup v2.

VM_TESTS ?= $(wildcard $(foreach name,\
	sandbox containment limits observ workspace changes ordinary_work interpreters hosts image doctor,\
	tests/e2e/test_$(name)*.py))

.PHONY: test-vm
test-vm: $(BUILD)/signoff
	tests/vm/run.sh $(abspath $(BUILD)) $(PYTHON) -m pytest $(VM_TESTS) $(PYTEST_FLAGS)
