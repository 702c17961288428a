# The compiler plugin and flowkeel-c++.
PLUGIN := $(BUILD)/lib/flowkeel-pass.so
COMPILER := $(BUILD)/bin/flowkeel-c++
LLVM_FLAGS := -isystem $(LLVM_INCLUDE) -fPIC -fno-exceptions -fno-rtti -Wno-missing-field-initializers

.PHONY: compiler
all: compiler
compiler: $(COMPILER)

# Optimising the plugin would take longer than it ever runs.
$(BUILD)/obj/llvm-pass/%.o: PART_FLAGS = $(LLVM_FLAGS)
$(BUILD)/obj/llvm-pass/%.o: override CXXFLAGS = -O0

# Its symbols are resolved against the Clang that loads it.
$(PLUGIN): $(call objects,llvm-pass)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(LDFLAGS) -shared $^ -o $@

$(COMPILER): tools/flowkeel-c++.in $(PLUGIN) $(LIBRARY) config.mk
	@mkdir -p $(@D)
	@sed 's|@PYTHON@|$(PYTHON)|; s|@CLANG@|$(CLANG)|; s|@HOST@|$(abspath $(WITH_CLICK))|; s|@CHECKOUT@|$(CURDIR)|' $< > $@
	@chmod +x $@

# Linting the plugin takes over a minute, nearly all of it in LLVM's headers. So it is one unit.
TIDY_PASS := clang-tidy-16 --quiet --config-file=.clang-tidy
TIDY_PASS_FLAGS := $(BASE_FLAGS) -Wno-unknown-warning-option -fno-caret-diagnostics
.PHONY: tidy/llvm-pass tidy/llvm-pass/include
lint-tidy: tidy/llvm-pass tidy/llvm-pass/include

tidy/llvm-pass: $(patsubst %,$(BUILD)/units/%.cc,$(call folders,llvm-pass))
	@echo "  TIDY llvm-pass"
	@cat $^ > $(BUILD)/units/llvm-pass.cc
	@$(TIDY_PASS) $(BUILD)/units/llvm-pass.cc -- $(TIDY_PASS_FLAGS) $(LLVM_FLAGS)

tidy/llvm-pass/include:
	@echo "  TIDY llvm-pass/include"
	@mkdir -p $(BUILD)/units
	@echo '#include <flowkeel/glue/prelude.hh>' > $(BUILD)/units/glue.cc
	@$(TIDY_PASS) $(BUILD)/units/glue.cc -- $(TIDY_PASS_FLAGS) -Illvm-pass/include $(CLICK_FLAGS)
