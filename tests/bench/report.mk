# `make bench-report` needs 17 GiB of disk for a few minutes; RANKS='256 1024' needs less.
$(BUILD)/report-dumps: tests/bench/report_dumps.cpp $(wildcard tests/unit/tool/builder*)
	$(CXX) -std=c++20 $(WARNINGS) $(OPTIMIZE) -Iinclude -Itests $(filter %.cpp,$^) -o $@

.PHONY: bench-report test-html
bench-report: $(BUILD)/cuguard $(BUILD)/report-dumps
	python3 tests/bench/report.py $(BUILD) $(RANKS)

test-html: $(BUILD)/cuguard $(BUILD)/report-dumps
	python3 tests/unit/tool/page_test.py $(BUILD)
