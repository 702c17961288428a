# The controller, installed editable in a virtual environment.
VENV := $(BUILD)/venv

.PHONY: controller
all: controller
controller: $(BUILD)/bin/flowkeel

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	@touch $@

$(BUILD)/bin/flowkeel: $(VENV)/installed
	@mkdir -p $(@D)
	@ln -sf ../venv/bin/flowkeel $@
