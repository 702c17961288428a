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

$(COMPILER): $(PLUGIN) $(LIBRARY) config.mk
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nexec "%s" "%s" "%s" "%s" "%s" "$$@"\n' '$(PYTHON)' '$(abspath tools/flowkeel_cxx.py)' \
	  '$(CLANG)' '$(abspath $(BUILD)/lib)' '$(WITH_CLICK)' > $@
	@chmod +x $@
