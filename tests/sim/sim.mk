# The simulated device: stand-ins for the driver and the libraries, under their real names.
SIM := $(BUILD)/sim
SIM_OBJECTS := $(BUILD)/tests/sim
# Without sibling calls a library stays on the stack while it is in the driver, as the real ones do.
SIM_COMPILE = $(COMPILE) -O1 -g1 -fPIC -fno-semantic-interposition -fno-optimize-sibling-calls \
  -pthread -Itests -isystem $(CUDA_HOME)/include

SIM_LIBRARIES := $(addprefix $(SIM)/,libcuda.so.1 libcudart.so.13 libcufft.so.12 libcufft.so.10 \
  libcublas.so.13 libcublasLt.so.13 libcusolver.so.12 libcudnn.so.9 libcudnn_graph.so.9 \
  libcusparse.so.12 libcurand.so.10 libc10_cuda.so libcudadebugger.so.1 libcupti.so.13 \
  libnccl.so.2 libnvidia-ml.so.1 old-driver/libcuda.so.1 other-cudnn/libcudnn_graph.so.9)
SIM_FILES := $(SIM_LIBRARIES) $(SIM)/libcudart_static.a $(SIM)/libtorch_cuda.so
# For a program that links the simulated libraries: $(SIM_LDFLAGS) -l:libcufft.so.12 ...
SIM_LDFLAGS = -L$(SIM) -Wl,-rpath-link,$(SIM)
LINT_CPPFLAGS += -DSIM_VERSION=12000

.PHONY: sim
sim: $(SIM_FILES)

$(SIM_OBJECTS)/%.o: tests/sim/%.cpp
	@mkdir -p $(@D)
	$(SIM_COMPILE) $(SIM_FLAGS) -c $< -o $@

# $(call sim_variant,SOURCE,NAME,FLAGS) gives the rule for SOURCE.NAME.o.
define sim_variant
$(SIM_OBJECTS)/$(1).$(2).o: tests/sim/$(1).cpp
	@mkdir -p $$(@D)
	$$(SIM_COMPILE) $(3) -c $$< -o $$@
endef
$(foreach part,log pools entry_points,$(eval $(call sim_variant,driver/$(part),old,-DSIM_OLD_DRIVER)))
$(eval $(call sim_variant,libraries/driver_link,dlsym,-DSIM_BY_DLSYM))
$(eval $(call sim_variant,libraries/cufft,12,-DSIM_VERSION=12000))
$(eval $(call sim_variant,libraries/cufft,10,-DSIM_VERSION=10600))
$(eval $(call sim_variant,libraries/cudnn,9,-DSIM_VERSION=91002))
$(eval $(call sim_variant,libraries/cudnn_graph,9,-DSIM_VERSION=91002))
$(eval $(call sim_variant,libraries/cudnn_graph,other,-DSIM_VERSION=90100))
$(SIM_OBJECTS)/driver/context.o: SIM_FLAGS := -ftls-model=initial-exec
$(SIM_OBJECTS)/nccl/%.o $(SIM_OBJECTS)/libraries/c10_cuda.o: SIM_FLAGS := -fsemantic-interposition

sim_driver = $(patsubst %,$(SIM_OBJECTS)/driver/%.o,card context streams memory kernels graphs $(1))
sim_library = $(patsubst %,$(SIM_OBJECTS)/libraries/%.o,$(1))
$(SIM)/libcudadebugger.so.1: $(call sim_library,debugger)
$(SIM)/libcupti.so.13: $(call sim_library,cupti)
$(SIM)/libcuda.so.1: $(call sim_driver,log pools entry_points cores)
$(SIM)/old-driver/libcuda.so.1: $(call sim_driver,log.old pools.old entry_points.old)
$(SIM)/libcudart.so.13 $(SIM)/libcudart_static.a: $(call sim_library,cudart driver_link)
$(SIM)/libcufft.so.12: $(call sim_library,cufft.12 driver_link.dlsym)
$(SIM)/libcufft.so.10: $(call sim_library,cufft.10 driver_link.dlsym)
$(SIM)/libcublas.so.13: $(call sim_library,cublas driver_link) $(SIM)/libcublasLt.so.13
$(SIM)/libcublasLt.so.13: $(call sim_library,cublas_lt driver_link)
$(SIM)/libcusolver.so.12: $(call sim_library,cusolver driver_link)
$(SIM)/libcusparse.so.12: $(call sim_library,cusparse driver_link)
$(SIM)/libcurand.so.10: $(call sim_library,curand driver_link)
$(SIM)/libc10_cuda.so: $(call sim_library,c10_cuda)
$(SIM)/libcudnn.so.9: $(call sim_library,cudnn.9)
$(SIM)/libcudnn_graph.so.9: $(call sim_library,cudnn_graph.9 driver_link)
$(SIM)/other-cudnn/libcudnn_graph.so.9: $(call sim_library,cudnn_graph.other driver_link)
$(SIM)/libnvidia-ml.so.1: $(call sim_library,nvml)
$(SIM)/libnccl.so.2 $(SIM)/libtorch_cuda.so: $(SIM_OBJECTS)/nccl/communicator.o \
  $(SIM_OBJECTS)/nccl/operations.o $(call sim_library,driver_link)

# As in NVIDIA's files: the driver binds its own names to itself, and the symbols of all but the
# driver, NCCL and NVML carry their soname as a version.
sim_symbol_version = $(filter-out libcuda.so.1 libnccl.so.2 libnvidia-ml.so.1,$(@F))
comma := ,
$(SIM_LIBRARIES): tests/sim/exports.map
	@mkdir -p $(@D)
	@sed 's/SONAME/$(sim_symbol_version)/' tests/sim/exports.map >$@.map
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -pthread $(filter-out %.map,$^) -o $@ -Wl,-soname,$(@F) \
	  -Wl,--version-script,$@.map -Wl,--enable-new-dtags,-rpath,'$$ORIGIN' -Wl,--as-needed -ldl \
	  $(if $(filter libcuda.so.1,$(@F)),-Wl$(comma)-Bsymbolic)
	@rm $@.map

$(SIM)/libcudart_static.a:
	@mkdir -p $(@D)
	$(AR) rcs $@ $^

# A framework with NCCL inside it. No call of these passes a name that the shim knows.
STATIC_NCCL_CALLS := ncclCommInitRank ncclAllReduce ncclCommGetAsyncError ncclCommAbort
$(SIM)/libtorch_cuda.so:
	@mkdir -p $(@D)
	@echo '{ global: own_*; local: *; };' >$@.map
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -pthread $^ -o $@ -Wl,--version-script,$@.map -ldl \
	  $(foreach name,$(STATIC_NCCL_CALLS),-Wl,--defsym,own_$(name)=$(name))
	@rm $@.map
