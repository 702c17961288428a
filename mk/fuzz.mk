# libFuzzer targets, under ASan and UBSan. The corpus and any failing input stay in build/fuzz.
FUZZ_CXX ?= clang++-16
FUZZ_SECONDS ?= 120
FUZZ_PACKAGES := clang-16 libclang-rt-16-dev
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-sanitize=vptr \
  -D__SANITIZE_ADDRESS__ -ffunction-sections -fdata-sections
# The parts of the API that need a router or DPDK are never called, so they are dropped or left unresolved.
FUZZ_LINK := -no-pie -Wl,--gc-sections,-z,start-stop-gc,--unresolved-symbols=ignore-all

FUZZERS := graph summary packets fabric router inspection sharing redundancy

.PHONY: fuzz $(FUZZERS:%=fuzz-%) fuzz-tools
fuzz: $(FUZZERS:%=fuzz-%)

fuzz-tools:
	@tools/install-packages $(FUZZ_PACKAGES)

$(BUILD)/fuzz/obj/%.o: $(BUILD)/units/%.cc | fuzz-tools
	@mkdir -p $(@D)
	@echo "  CXX  $* (fuzz)"
	@$(FUZZ_CXX) $(BASE_FLAGS) -Wno-unknown-warning-option $(CLICK_FLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/fuzz/graph: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/graph driver/language driver/api)
$(BUILD)/fuzz/summary: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/summary driver/summary driver/api)
$(BUILD)/fuzz/packets: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/packets \
  $(filter-out %/annotated %/chain %/control %/rollback %/tcp %/geo %/guard %/redirect %/redundancy lib/flowkeel/dpi/%,$(call folders,lib)))
$(BUILD)/fuzz/inspection: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/inspection \
  $(filter-out %/exchange,$(call folders,$(addprefix lib/flowkeel/,dpi tcp edge net state privacy/crypto))))
$(BUILD)/fuzz/redundancy: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/redundancy $(addprefix lib/flowkeel/,redundancy net state))
$(BUILD)/fuzz/sharing: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/sharing $(addprefix lib/flowkeel/,geo net state))
$(BUILD)/fuzz/fabric: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/fabric \
  $(addprefix lib/flowkeel/,chain rollback functions ipfix net state))
$(BUILD)/fuzz/router: $(patsubst %,$(BUILD)/fuzz/obj/%.o,tests/fuzz/router $(addprefix lib/flowkeel/,edge net state) \
  $(addprefix driver/,api dumps ethernet io ip language runtime standard summary))
$(BUILD)/fuzz/obj/driver/runtime.o: FUZZ_FLAGS += -Dmain=driver_main
$(FUZZERS:%=$(BUILD)/fuzz/%):
	@echo "  LINK $@"
	@$(FUZZ_CXX) $(FUZZ_FLAGS) $(FUZZ_LINK) $^ -lgtest $(LIBRARY_LIBS) -lxxhash -o $@

$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $<-corpus
	@find tests/fuzz/$* -name 'seed*.txt' -exec cp {} $<-corpus ';'
	$< $<-corpus -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -len_control=20 -timeout=20 -close_fd_mask=2 -artifact_prefix=$<-

-include $(shell find $(BUILD)/fuzz/obj -name '*.d' 2>/dev/null)
