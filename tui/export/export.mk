$(BUILD)/tui/export/page.o: tui/export/page.css
