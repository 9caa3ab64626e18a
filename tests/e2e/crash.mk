# `make test-crash` kills the engine 500 times, and fails every write and sync in turn.

.PHONY: test-crash
test-crash: $(BUILD)/signoff
	SIGNOFF_CRASH_FULL=1 SIGNOFF_BINARY=$(abspath $<) \
		$(PYTHON) -m pytest tests/e2e/test_crash.py tests/e2e/test_crash_sessions.py $(PYTEST_FLAGS)
