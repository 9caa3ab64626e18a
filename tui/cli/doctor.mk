# The profile is embedded.
$(BUILD)/tui/cli/doctor.o: engine/sandbox/signoff.apparmor
