.PHONY: screenshot
screenshot: $(BUILD)/signoff
	SIGNOFF_BINARY=$(abspath $<) PYTHONPATH=tests/bench $(PYTHON) tests/e2e/screenshot.py \
		docs/console.png
