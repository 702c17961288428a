# click-install and its kin, `make install` and `make deb`.
PREFIX ?= $(prefix)

controller: $(addprefix $(BUILD)/bin/,click-install click-uninstall flowkeel-handler)

$(BUILD)/bin/click-install $(BUILD)/bin/click-uninstall: $(BUILD)/bin/click-%: $(VENV)/installed
	@mkdir -p $(@D)
	@ln -sf ../venv/bin/flowkeel-$* $@

$(BUILD)/bin/flowkeel-handler: $(VENV)/installed
	@mkdir -p $(@D)
	@ln -sf ../venv/bin/$(@F) $@

.PHONY: install uninstall deb
install: all
	@PYTHON='$(PYTHON)' tools/packaging/install-tree install '$(BUILD)' '$(PREFIX)' '$(DESTDIR)'

uninstall:
	@tools/packaging/install-tree uninstall '$(BUILD)' '$(PREFIX)' '$(DESTDIR)'

deb: all
	@tools/install-packages dpkg-dev
	@PYTHON='$(PYTHON)' CLANG='$(CLANG)' tools/packaging/deb/build '$(BUILD)' '$(VERSION)'
