# The unit and process tests. docs/testing.md describes the targets.
-include tests/sim/sim.mk tests/demo/demo.mk tests/process/process.mk

TEST_BUILD := $(BUILD)/tests
TEST_FLAGS = -O0 -pthread -Itools -Ishim -Itests -isystem $(CUDA_HOME)/include \
  -DCUGUARD_SOURCE_DIR='"$(CURDIR)"' -DCUGUARD_BUILD_DIR='"$(abspath $(BUILD))"' \
  -DCUGUARD_CUDA_HOME='"$(CUDA_HOME)"' $(TOOL_CPPFLAGS)
CATCH_LDLIBS = $(shell $(CXX) $(CPPFLAGS) -x c++ -M -include catch2/catch_version_macros.hpp \
  /dev/null >/dev/null 2>&1 && echo -lCatch2)
# The compiler takes catch.h.gch in place of the catch.h that lies beside it.
CATCH_HEADER := $(TEST_BUILD)/precompiled/catch.h
TEST_MAIN := $(TEST_BUILD)/main.o

test_objects = $(patsubst tests/%.cpp,$(TEST_BUILD)/%.o,$(sort $(1)))
UNIT_OBJECTS := $(call test_objects,$(filter-out tests/unit/main.cpp,$(shell find tests/unit -name '*.cpp')))
PROCESS_OBJECTS := $(call test_objects,$(wildcard tests/process/*.cpp tests/process/harness/*.cpp))

$(CATCH_HEADER).gch: tests/unit/catch.h
	@mkdir -p $(@D)
	cp $< $(CATCH_HEADER)
	$(COMPILE) $(TEST_FLAGS) -x c++-header -c $< -o $@

$(TEST_MAIN): tests/unit/main.cpp
	@mkdir -p $(@D)
	$(COMPILE) $(TEST_FLAGS) -c $< -o $@

$(UNIT_OBJECTS) $(PROCESS_OBJECTS): $(TEST_BUILD)/%.o: tests/%.cpp $(CATCH_HEADER).gch
	@mkdir -p $(@D)
	$(COMPILE) $(TEST_FLAGS) -include $(CATCH_HEADER) -c $< -o $@

$(BUILD)/unit-tests: $(TEST_MAIN) $(UNIT_OBJECTS) $(SHIM_UNIT_OBJECTS) $(TOOL_LIB)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -o $@ $(TOOL_LDLIBS) $(CATCH_LDLIBS) -pthread -ldl

$(BUILD)/process-tests: $(TEST_MAIN) $(PROCESS_OBJECTS)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -o $@ $(CATCH_LDLIBS) -pthread -ldl

.PHONY: test test-unit test-process
test: $(BUILD)/process-tests $(BUILD)/unit-tests $(PROCESS_NEEDS)
	@tests/run.sh $(BUILD)/process-tests $(BUILD)/unit-tests

test-unit: $(BUILD)/unit-tests
	@tests/run.sh $<

test-process: $(BUILD)/process-tests $(PROCESS_NEEDS)
	@tests/run.sh $<
