.PHONY: test-metrics
test-metrics: all $(SIM_FILES)
	PATH="$$PATH:$(DEPS)/prometheus/usr/bin" BUILD=$(abspath $(BUILD)) python3 tests/metrics/test_promtool.py
