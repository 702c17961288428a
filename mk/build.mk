# libflowkeel.so and the bundled driver.
sources = $(sort $(shell find $(1) -name '*.cc' 2>/dev/null))
objects = $(patsubst %.cc,$(BUILD)/obj/%.o,$(1))

LIB_SOURCES := $(call sources,lib)
ELEMENT_SOURCES := $(call sources,elements)
DRIVER_SOURCES := $(call sources,driver)

LIBRARY := $(BUILD)/lib/libflowkeel.so
DRIVER := $(BUILD)/bin/flowkeel-click

BASE_FLAGS := -std=c++20 -Wall -Wextra -pthread -Ilib -DFLOWKEEL_VERSION='"$(VERSION)"'
CLICK_FLAGS := -I. -Idriver/include
DPDK_FLAGS := $(patsubst -I%,-isystem %,$(shell $(or $(PKG_CONFIG),true) --cflags libdpdk))
DPDK_LIBS := $(shell $(or $(PKG_CONFIG),true) --libs libdpdk)
USE_LIBRARY := -L$(BUILD)/lib -lflowkeel -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: all driver
all: driver
driver: $(DRIVER)

$(BUILD)/obj/lib/%.o: PART_FLAGS = -fPIC -fno-semantic-interposition
$(BUILD)/obj/elements/%.o $(BUILD)/obj/driver/%.o: PART_FLAGS = $(CLICK_FLAGS)
$(BUILD)/obj/driver/dpdk/%.o: PART_FLAGS = $(CLICK_FLAGS) $(DPDK_FLAGS)

$(BUILD)/obj/%.o: %.cc config.mk
	@mkdir -p $(@D)
	@echo "  CXX  $<"
	@$(CXX) $(BASE_FLAGS) $(PART_FLAGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(call objects,$(LIB_SOURCES))
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -Wl,-soname,libflowkeel.so $^ -lfmt -lcrypto -o $@

# -rdynamic: packages resolve the Click API against the driver.
$(DRIVER): $(call objects,$(DRIVER_SOURCES) $(ELEMENT_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread -rdynamic $(filter %.o,$^) $(USE_LIBRARY) \
	  -lfmt -lpcap -ldl $(DPDK_LIBS) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
