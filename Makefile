BUILD ?= build
CUDA_HOME ?= /usr/local/cuda
VERSION := 0.1.0
OPTIMIZE ?= -O2
WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers
COMPILE = $(shell command -v ccache) $(CXX) -std=c++20 $(WARNINGS) -MMD -MP -Iinclude \
  -DCUGUARD_VERSION='"$(VERSION)"' $(CPPFLAGS) $(CXXFLAGS)

.PHONY: all
all: $(BUILD)/libcuguard.so $(BUILD)/cuguard

-include shim/shim.mk tools/tools.mk tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
