# The GPU module, which vfl loads at run time. Files named *_sm90a.cu use Hopper's own
# instructions and are built for it alone.

# Machine code for these, and PTX that newer cards compile when they first load it.
CUDA_ARCHS ?= 75 80 90
NVCCFLAGS  ?= -O3

GENCODE = $(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
          -gencode=arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
$(BUILD)/obj/%_sm90a.cu.o: GENCODE = -gencode=arch=compute_90a,code=sm_90a

$(BUILD)/obj/%.cu.o: %.cu $(call settings,$(CUDA_SETTINGS))
	@mkdir -p $(@D)
	@echo "NVCC $<"
	@$(NVCC) -std=c++17 --default-stream=per-thread -I. $(GENCODE) $(NVCCFLAGS) $(if $(WERROR),-Werror=all-warnings) \
	    $(addprefix -Xcompiler=,-fPIC -fvisibility=hidden -fopenmp -Wall -Wextra $(WERROR)) \
	    -MMD -MP -c -o $@ $<

$(BUILD)/libvfl_gpu.so: $(call objects,$(wildcard gpu/*.cu gpu/*/*.cu)) $(CORE)
	@echo "LINK $@"
	@$(NVCC) -shared $(GENCODE) -o $@ $^ -Xlinker=--as-needed,-z,defs \
	    -Xlinker=-rpath,$(dir $(realpath $(NVCC)))../lib64 -ldl -lgmp -lsodium -lgomp

ifeq ($(NVCC),)
gpu:
	@echo "CUDA: nvcc not found, so vfl is built for the CPU alone"
else ifneq ($(shell $(NVCC) --version | grep -E 'release ([0-9]|1[01])\.'),)
gpu:
	@echo "CUDA: $(NVCC) is older than CUDA 12, so vfl is built for the CPU alone"
else
gpu: $(BUILD)/libvfl_gpu.so
	@echo "CUDA: found $(NVCC), so vfl can use a GPU"
endif
