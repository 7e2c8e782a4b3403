# A simulated week of training. docs/internals/long-jobs.md describes it.
SOAK := $(BUILD)/tests/soak
SOAK_FILES := $(SOAK_SHIM) $(SOAK)/repeat.so
PROCESS_NEEDS += $(SOAK_FILES)

$(SOAK_SHIM): $(SOAK)/aging.o
$(SOAK)/aging.o: tests/soak/aging.cpp $(SHIM_HEADER).gch | $(SHIM_TABLES)
	@mkdir -p $(@D)
	$(filter-out $(CCACHE),$(COMPILE)) $(SHIM_FLAGS) -include $(SHIM_HEADER) -c $< -o $@

$(SOAK)/repeat.so: tests/soak/repeat.cpp
	@mkdir -p $(@D)
	$(COMPILE) -O2 -fPIC -shared $(LDFLAGS) $< -o $@

.PHONY: test-soak
test-soak: all $(SIM_FILES) $(SOAK_FILES)
	$(call real_python,python3) tests/soak/soak.py --build $(BUILD) $(FAULT)
