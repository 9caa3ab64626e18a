# `make test-agents` checks signoff against the official MCP clients and the real agents, which it
# installs with npm (about 1 GB). They then run with no route out, and a script plays the model.

AGENT_PACKAGES ?= $(BUILD)/agents

$(AGENT_PACKAGES)/package-lock.json: tests/agents/package.json
	@mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && npm install --ignore-scripts --no-audit --no-fund && touch package-lock.json

.PHONY: test-agents
test-agents: $(BUILD)/signoff $(AGENT_PACKAGES)/package-lock.json
	SIGNOFF_BINARY=$(abspath $<) SIGNOFF_AGENT_PACKAGES=$(abspath $(AGENT_PACKAGES)) \
		PYTHONPATH=tests/e2e tests/agents/offline.sh $(PYTHON) -m pytest tests/agents $(PYTEST_FLAGS)
