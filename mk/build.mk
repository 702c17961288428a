# libflowkeel.so, the bundled driver and flowkeel-dpi.
#
# Most of the time to compile or lint a file goes on the standard headers, so each folder's sources are taken as
# one unit. File-local names must therefore be unique within a folder.
folders = $(sort $(patsubst %/,%,$(dir $(shell find $(1) -name '*.cc'))))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(call folders,$(1)))

LIBRARY := $(BUILD)/lib/libflowkeel.so
DRIVER := $(BUILD)/bin/flowkeel-click
DPI_TOOL := $(BUILD)/bin/flowkeel-dpi

BASE_FLAGS := -std=c++20 -Wall -Wextra -Wno-subobject-linkage -pthread -I. -Ilib -DFLOWKEEL_VERSION='"$(VERSION)"'
# Joining two loads of what was just stored as two words stalls the processor, and keys are passed that way.
BASE_FLAGS += -fno-tree-slp-vectorize
CLICK_FLAGS := -Idriver/include
DPDK_FLAGS := $(patsubst -I%,-isystem %,$(shell $(or $(PKG_CONFIG),true) --cflags libdpdk))
DPDK_LIBS := $(shell $(or $(PKG_CONFIG),true) --libs libdpdk)
LIBRARY_LIBS := -lfmt -lcrypto -lpcap -lhtp -lpcre2-8 -lz
USE_LIBRARY := -L$(BUILD)/lib -lflowkeel -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: all driver FORCE
all: driver
driver: $(DRIVER) $(DPI_TOOL)

$(BUILD)/obj/lib/%.o: PART_FLAGS = -fPIC -fno-semantic-interposition
$(BUILD)/obj/lib/flowkeel/privacy/crypto.o: PART_FLAGS += $(if $(IPSEC_MB_LIBS),-DFLOWKEEL_IPSEC_MB)
$(BUILD)/obj/elements/%.o $(BUILD)/obj/driver/%.o: PART_FLAGS = $(CLICK_FLAGS)
$(BUILD)/obj/driver/dpdk.o: PART_FLAGS = $(CLICK_FLAGS) $(DPDK_FLAGS)

# Rewritten only when the folder's list of files changes.
.PRECIOUS: $(BUILD)/units/%.cc
$(BUILD)/units/%.cc: FORCE
	@mkdir -p $(@D)
	@new=$@.$$$$; printf '#include "%s"\n' $(sort $(wildcard $*/*.cc)) > $$new; \
	  cmp -s $$new $@ && rm $$new || mv $$new $@

$(BUILD)/obj/%.o: $(BUILD)/units/%.cc config.mk
	@mkdir -p $(@D)
	@echo "  CXX  $*"
	@$(CXX) $(BASE_FLAGS) $(PART_FLAGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(call objects,lib)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -Wl,-soname,libflowkeel.so $^ $(LIBRARY_LIBS) $(IPSEC_MB_LIBS) -o $@

# -rdynamic: packages resolve the Click API against the driver.
$(DRIVER): $(call objects,driver elements) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread -rdynamic $(filter %.o,$^) $(USE_LIBRARY) \
	  -lfmt -lpcap -lz -lbz2 -lcrypto -ldl $(DPDK_LIBS) -o $@

$(DPI_TOOL): $(call objects,tools/dpi) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread $(filter %.o,$^) $(USE_LIBRARY) -lfmt -lssl -lcrypto -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
