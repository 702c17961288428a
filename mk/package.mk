# The elements as a package for an installed Click or FastClick: require(package flowkeel).
PACKAGE_DIR ?= $(BUILD)/package
PACKAGE := $(PACKAGE_DIR)/flowkeel.uo
PACKAGE_OBJECTS := $(patsubst %,$(PACKAGE_DIR)/obj/%.o,$(call folders,elements tools/package))

HOST_HAS_DPDK = $(shell grep -s '^\#define HAVE_DPDK 1' $(WITH_CLICK)/include/click/config-userlevel.h)
HOST_FLAGS = -isystem $(WITH_CLICK)/include -DHAVE_CONFIG_H -DCLICK_USERLEVEL -fPIC -fvisibility-inlines-hidden \
  $(if $(HOST_HAS_DPDK),$(DPDK_FLAGS))

.PHONY: package
package: $(PACKAGE)

# Changes when the host does, which rebuilds every object.
$(PACKAGE_DIR)/host: FORCE
	@test -n "$(WITH_CLICK)" || { echo "No host is chosen. Run: ./configure --with-click=PREFIX"; exit 1; }
	@mkdir -p $(@D)
	@echo "$(WITH_CLICK)" | cmp -s - $@ || echo "$(WITH_CLICK)" > $@

$(PACKAGE_DIR)/obj/%.o: $(BUILD)/units/%.cc $(PACKAGE_DIR)/host
	@mkdir -p $(@D)
	@echo "  CXX  $* (package)"
	@$(CXX) $(BASE_FLAGS) $(HOST_FLAGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

# The library goes beside the package, so that the folder can be copied to a server as it is.
$(PACKAGE): $(PACKAGE_OBJECTS) $(LIBRARY)
	@echo "  LINK $@"
	@install $(LIBRARY) $(@D)
	@$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared $(PACKAGE_OBJECTS) -L$(@D) -lflowkeel -Wl,-rpath,'$$ORIGIN' -o $@

-include $(PACKAGE_OBJECTS:.o=.d)
