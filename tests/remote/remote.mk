# `make test-remote`, as root: workers behind a real sshd and a real Slurm, and a Debian image.

IMAGE ?= $(BUILD)/image.tar

.PHONY: test-remote
test-remote: $(BUILD)/signoff
	PYTHON=$(PYTHON) SIGNOFF_BINARY=$(abspath $<) SIGNOFF_IMAGE=$(abspath $(IMAGE)) \
		tests/remote/run.sh $(PYTEST_FLAGS)
