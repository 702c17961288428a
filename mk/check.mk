# Linters and tests.
UNIT_SOURCES := $(call sources,tests/unit)
UNIT_TESTS := $(BUILD)/tests/unit
SIMULATOR := $(BUILD)/tests/sim
CXX_FILES := $(sort $(shell find lib elements driver tests tools -name '*.cc' -o -name '*.hh' -o -name '*.h' 2>/dev/null))

.PHONY: simulate unit-tests test lint lint-format lint-tidy lint-python format
unit-tests: $(UNIT_TESTS) $(SIMULATOR)

$(BUILD)/obj/tests/%.o: PART_FLAGS = -I.

$(UNIT_TESTS): $(call objects,$(UNIT_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $(filter %.o,$^) $(USE_LIBRARY) -lgtest_main -lgtest -lfmt -o $@

$(SIMULATOR): $(call objects,$(call sources,tests/sim)) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $(filter %.o,$^) $(USE_LIBRARY) -o $@

simulate: $(SIMULATOR)
	$(SIMULATOR) --seeds 100000

test: all unit-tests
	$(UNIT_TESTS) --gtest_brief=1
	$(VENV)/bin/pytest

lint: lint-format lint-tidy lint-python

lint-format:
	clang-format-16 --dry-run --Werror $(CXX_FILES)

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy

format: $(VENV)/installed
	clang-format-16 -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

# clang-tidy spends most of its time in the standard headers, so it takes a folder's sources as one unit.
# File-local names must therefore be unique within a folder.
TIDY_FOLDERS := $(sort $(patsubst %/,%,$(dir $(filter %.cc,$(CXX_FILES)))))
lint-tidy: $(TIDY_FOLDERS:%=tidy/%)

tidy/%:
	@mkdir -p $(BUILD)/tidy/$*
	@echo "  TIDY $*"
	@printf '#include "%s"\n' $(sort $(wildcard $*/*.cc)) > $(BUILD)/tidy/$*/all.cc
	@clang-tidy-16 --quiet --config-file=.clang-tidy $(BUILD)/tidy/$*/all.cc -- $(BASE_FLAGS) $(CLICK_FLAGS) \
	  $(if $(filter driver/dpdk,$*),$(DPDK_FLAGS)) -fno-caret-diagnostics
