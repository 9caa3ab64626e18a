# Embeds every pack in this folder as an initialiser for engine/scan/rules/rules.c.

RULE_PACKS := $(sort $(wildcard rules/*.json))

$(BUILD)/rules/packs.inc: $(RULE_PACKS) rules rules/rules.mk
	@mkdir -p $(@D)
	@for pack in $(RULE_PACKS); do \
		echo "{\"built-in $${pack#rules/}\","; \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $$pack; \
		echo ", $$(wc -c <$$pack), true},"; \
	done >$@

$(BUILD)/engine/scan/rules/rules.o tidy: $(BUILD)/rules/packs.inc
