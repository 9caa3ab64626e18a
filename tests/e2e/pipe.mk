# `make test-leaks` is the suite's leak check at full length. It takes a few minutes.

.PHONY: test-leaks
test-leaks:
	SIGNOFF_LEAK_RUNS=10000 $(MAKE) test-e2e PYTEST_FLAGS='-s -k test_many_runs_leak_nothing'
