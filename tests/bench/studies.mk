# make studies   the programs behind the figures in docs/link.md and docs/studies.md

# A study is run where it is built, and gives each method the processor's own instructions.
STUDY_CPU ?= native

STUDIES := $(BUILD)/bench/multiplication $(BUILD)/bench/dot_products

.PHONY: studies
studies: $(BUILD)/bench/link gpu $(if $(NVCC),$(STUDIES))

$(BUILD)/bench/link: $(call objects,tests/bench/link.c) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

# nvcc does not know GCC's pragma for unrolling, but passes it on.
$(call objects,tests/bench/dot_products.cu): NVCCFLAGS += -Xcompiler=-march=$(STUDY_CPU) \
    -diag-suppress=1675

$(STUDIES): $(BUILD)/bench/%: $(call objects,tests/bench/%.cu gpu/runtime.cu) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(NVCC) $(GENCODE) -o $@ $^ -Xlinker=--as-needed \
	    -Xlinker=-rpath,$(dir $(realpath $(NVCC)))../lib64 -lcufft -lgmp -lgomp
