# Linters and tests.
UNIT_TESTS := $(BUILD)/tests/unit
SIMULATOR := $(BUILD)/tests/sim
CXX_FILES := $(sort $(shell find lib elements driver llvm-pass controller conf tests tools -name '*.cc' -o -name '*.hh' -o -name '*.h' 2>/dev/null))

comma := ,

.PHONY: sanitize sanitize-address sanitize-thread simulate unit-tests test lint lint-format lint-tidy lint-python format
unit-tests: $(UNIT_TESTS) $(SIMULATOR)

define link-tests
@mkdir -p $(@D)
@echo "  LINK $@"
@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $(filter %.o,$^) $(USE_LIBRARY) -lgtest_main -lgtest -lfmt -o $@
endef

# Optimising GoogleTest's macros takes longer than it saves.
$(BUILD)/obj/tests/unit%.o: override CXXFLAGS += -O0
$(BUILD)/obj/tests/unit.o: override CXXFLAGS += -O0

$(UNIT_TESTS): $(call objects,tests/unit) $(LIBRARY)
	$(link-tests)

# The tests of one folder: `make build/tests/unit-nat`.
.PRECIOUS: $(BUILD)/obj/%.o
$(UNIT_TESTS)-%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	$(link-tests)

$(SIMULATOR): $(call objects,tests/sim) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $(filter %.o,$^) $(USE_LIBRARY) -o $@

# Ten parts, so that make -j runs them side by side.
simulate: $(foreach part,0 1 2 3 4 5 6 7 8 9,simulate/$(part) simulate-rollback/$(part) simulate-geo/$(part))

simulate/%: $(SIMULATOR)
	$(SIMULATOR) --first $*0001 --seeds 10000

simulate-rollback/%: $(SIMULATOR)
	$(SIMULATOR) --mode rollback --first $*0001 --seeds 5000

simulate-geo/%: $(SIMULATOR)
	$(SIMULATOR) --mode geo --first $*0001 --seeds 2000

# A lab needs the machine to itself, or its nodes are taken for dead.
test: all unit-tests
	$(UNIT_TESTS) --gtest_brief=1
	$(VENV)/bin/pytest -m "not failover" --numprocesses 2 --dist loadfile
	$(VENV)/bin/pytest -m failover

.PHONY: rule-sets
rule-sets: all
	RULE_SETS=200 $(VENV)/bin/pytest tests/rules/test_against_linux.py tests/private/test_verdicts.py

.PHONY: ids-rules
ids-rules: all
	SPLIT_STRIDE=1 $(VENV)/bin/pytest --capture=no tests/dpi/test_against_suricata.py tests/dpi/test_rules.py

.PHONY: controller-kills
controller-kills: all
	EVERY_STEP=1 $(VENV)/bin/pytest --capture=no tests/failover/test_controller_kills.py

.PHONY: soak
soak: all
	SOAK_MINUTES=$${SOAK_MINUTES:-30} SOAK_SEED=$${SOAK_SEED:-$$$$} $(VENV)/bin/pytest --capture=no tests/failover/test_soak.py

.PHONY: check-packages
check-packages: all
	@tools/install-packages git systemd
	$(VENV)/bin/pytest --slow tests/install/test_packages.py

.PHONY: plans
plans: all
	PLACEMENT_SEEDS=5000 $(VENV)/bin/pytest tests/planning -k random_problem

.PHONY: fuzz-api
fuzz-api: all
	API_EXAMPLES=200 API_SEED=$${API_SEED:-$$$$} $(VENV)/bin/pytest -s -k gets_a_5xx tests/controller tests/failover

.PHONY: screenshot
screenshot: all
	SCREENSHOT=$(CURDIR)/docs/dashboard.png $(VENV)/bin/pytest tests/failover/test_dashboard.py

.PHONY: failover-upstream
failover-upstream: all
	@test -n "$(CLICK_PREFIX)" || { echo "No host is chosen. Run: make $@ CLICK_PREFIX=PREFIX"; exit 1; }
	CLICK_PREFIX="$(CLICK_PREFIX)" FAILOVER_HOST=upstream $(VENV)/bin/pytest tests/failover

# Each sanitizer has a build folder of its own, and borrows the ordinary build's Python.
# The overload test is left out: it watches resident memory, which grows under ASan's allocator.
SANITIZED_TESTS ?= $(addprefix tests/,driver elements rules private dpi failover) --ignore tests/failover/test_faults_overload.py
THREADED_TESTS ?= tests/driver tests/elements tests/failover -k thread
sanitized = $(MAKE) BUILD=$(BUILD)/$(1) CXXFLAGS='-O1 -g1 -fsanitize=$(2) -fno-sanitize-recover=all'
# A router's report goes to a file, because the lab would take its death for one more fault to survive.
# ASan always warns of a replay's fibers, though it is told of each switch.
under = rm -f $(BUILD)/$(1)/report.*; \
  $(2)=log_path=$(abspath $(BUILD)/$(1))/report FLOWKEEL_CLICK=$(abspath $(BUILD)/$(1))/bin/flowkeel-click \
  CRASH_POINTS=20 $(VENV)/bin/pytest $(3); \
  status=$$?; ! grep -hsv "fully support makecontext" $(BUILD)/$(1)/report.* && exit $$status

sanitize: sanitize-address sanitize-thread

sanitize-address: all
	+$(call sanitized,asan,address$(comma)undefined) driver unit-tests
	$(BUILD)/asan/tests/unit --gtest_brief=1
	$(BUILD)/asan/tests/sim --seeds 300
	$(BUILD)/asan/tests/sim --mode rollback --seeds 300
	$(BUILD)/asan/tests/sim --mode geo --seeds 100
	export LSAN_OPTIONS=suppressions=$(CURDIR)/tests/support/leaks.supp:print_suppressions=0; \
	  $(call under,asan,UBSAN_OPTIONS=log_path=$(abspath $(BUILD))/asan/report ASAN_OPTIONS,$(SANITIZED_TESTS))

sanitize-thread: all
	+$(call sanitized,tsan,thread) driver
	$(call under,tsan,TSAN_OPTIONS,$(THREADED_TESTS))

lint: lint-format lint-tidy lint-python

lint-format:
	@clang-format-16 --dry-run --Werror $(CXX_FILES)

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy

format: $(VENV)/installed
	@clang-format-16 -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

.PHONY: reference
reference:
	$(PYTHON) tools/element_reference.py

lint-tidy: $(addprefix tidy/,$(call folders,lib elements driver controller conf tests tools))

tidy/%: $(BUILD)/units/%.cc
	@echo "  TIDY $*"
	@clang-tidy-16 --quiet --config-file=.clang-tidy $< -- $(BASE_FLAGS) $(CLICK_FLAGS) \
	  $(if $(filter driver/dpdk,$*),$(DPDK_FLAGS)) $(if $(filter tests/% conf/% controller/%,$*),-DFLOWKEEL_PASS) \
	  -Wno-unknown-warning-option -fno-caret-diagnostics
