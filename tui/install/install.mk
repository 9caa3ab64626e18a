# `make install` honours PREFIX and DESTDIR. `make deb` packs the same files for Debian and Ubuntu.

PREFIX ?= /usr/local
INSTALL_SOURCE := tui/install
SHARE = $(DESTDIR)$(PREFIX)/share

# Each is SOURCE:TARGET, with the target below PREFIX.
INSTALLED = \
	$(BUILD)/signoff.1:share/man/man1/signoff.1 \
	$(INSTALL_SOURCE)/signoff.bash:share/bash-completion/completions/signoff \
	$(INSTALL_SOURCE)/signoff.zsh:share/zsh/$(ZSH_FUNCTIONS)/_signoff \
	$(INSTALL_SOURCE)/signoff.fish:share/fish/vendor_completions.d/signoff.fish \
	$(INSTALL_SOURCE)/signoff.service:lib/systemd/user/signoff.service \
	$(INSTALL_SOURCE)/signoff@.service:lib/systemd/user/signoff@.service \
	engine/sandbox/signoff.apparmor:share/signoff/signoff.apparmor \
	$(foreach page,README.md CHANGELOG.md LICENSE $(wildcard docs/*.md docs/*.png docs/example/*.*),\
		$(page):share/doc/signoff/$(page))
ZSH_FUNCTIONS ?= site-functions

.PHONY: install uninstall deb

$(BUILD)/signoff.1: docs/signoff.1.in $(INSTALL_SOURCE)/manpage $(BUILD)/signoff
	$(INSTALL_SOURCE)/manpage $(BUILD)/signoff $(VERSION) < $< > $@

install: $(BUILD)/signoff $(BUILD)/signoff.1
	install -D -m 755 $< '$(DESTDIR)$(PREFIX)/bin/signoff'
	@set -e; for pair in $(INSTALLED); do \
		install -D -m 644 "$${pair%%:*}" '$(DESTDIR)$(PREFIX)/'"$${pair#*:}"; \
	done
	sed -i 's|/usr/bin/signoff|$(PREFIX)/bin/signoff|' \
		'$(DESTDIR)$(PREFIX)'/lib/systemd/user/signoff*.service
	sed -i 's|^profile signoff [^ ]*|profile signoff "$(PREFIX)/bin/signoff"|' \
		'$(SHARE)/signoff/signoff.apparmor'

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/signoff'
	@for pair in $(INSTALLED); do rm -f '$(DESTDIR)$(PREFIX)/'"$${pair#*:}"; done
	rm -rf '$(SHARE)/signoff' '$(SHARE)/doc/signoff'

deb:
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/debian/signoff \
		ZSH_FUNCTIONS=vendor-completions
	$(INSTALL_SOURCE)/deb $(BUILD) $(VERSION) $(if $(filter static,$(LINKAGE)),$(LIBRARIES))
