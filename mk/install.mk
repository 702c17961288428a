# click-install and its kin, and `make install`.
PREFIX ?= /usr/local

controller: $(addprefix $(BUILD)/bin/,click-install click-uninstall flowkeel-handler)

$(BUILD)/bin/click-install $(BUILD)/bin/click-uninstall: $(BUILD)/bin/click-%: $(VENV)/installed
	@mkdir -p $(@D)
	@ln -sf ../venv/bin/flowkeel-$* $@

$(BUILD)/bin/flowkeel-handler: $(VENV)/installed
	@mkdir -p $(@D)
	@ln -sf ../venv/bin/$(@F) $@

.PHONY: install uninstall
install: all
	@PYTHON='$(PYTHON)' tools/install-tree install '$(BUILD)' '$(PREFIX)' '$(DESTDIR)'

uninstall:
	@tools/install-tree uninstall '$(BUILD)' '$(PREFIX)' '$(DESTDIR)'
