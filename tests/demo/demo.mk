# One program, linked once with NVIDIA's libraries and once with the simulated ones.
DEMO := $(BUILD)/demo
DEMO_FILES := $(DEMO)/find-gpu $(DEMO)/spectrogram $(DEMO)/simulated/spectrogram
# NVIDIA's wheels have only the versioned names.
toolkit_library = $(firstword $(sort $(wildcard $(CUDA_LIB)/$(1).so $(CUDA_LIB)/$(1).so.*)))
DEMO_LDLIBS = $(call toolkit_library,libcufft) $(call toolkit_library,libcudart) \
  -Wl,--disable-new-dtags,-rpath,$(abspath $(CUDA_LIB))

.PHONY: demo
demo: all $(DEMO_FILES) $(SIM_FILES)
	@tests/demo/demo.sh $(BUILD)

$(DEMO)/%.o: tests/demo/%.cpp
	@mkdir -p $(@D)
	$(COMPILE) -O0 -g -isystem $(CUDA_INCLUDE) -c $< -o $@

$(DEMO)/find-gpu: $(DEMO)/find_gpu.o
$(DEMO)/spectrogram: $(DEMO)/spectrogram.o
$(DEMO)/find-gpu $(DEMO)/spectrogram:
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -o $@ -Wl,--as-needed $(DEMO_LDLIBS)

$(DEMO)/simulated/spectrogram: $(DEMO)/spectrogram.o $(SIM)/libcufft.so.12 $(SIM)/libcudart.so.13
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -o $@
