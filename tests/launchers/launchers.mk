# The real launchers, on the simulated device. They get network and process namespaces of their
# own: nothing outside can reach their ports, and all that they started ends with the test.
# Every test_*.py in this folder is run.
.PHONY: test-launchers
test-launchers: all sim
	@test "$$(id -u)" = 0 || { echo 'make test-launchers needs root, as Slurm does' >&2; exit 1; }
	@PATH="$$PATH:/usr/sbin:/sbin:$(DEPS)/torch/bin" DEPS='$(DEPS)' \
	  BUILD='$(abspath $(BUILD))' \
	  unshare --net --uts --pid --fork --mount-proc --kill-child tests/launchers/inside.sh \
	  $(if $(ONLY),-k '$(ONLY)')
