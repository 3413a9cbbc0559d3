# make data-benchmarks   the programs behind the figures in docs/data.md

.PHONY: data-benchmarks
data-benchmarks: $(addprefix $(BUILD)/bench/,load impute $(if $(NVCC),impute_layouts)) gpu

$(BUILD)/bench/load: $(call objects,tests/bench/load.c) $(CORE)
$(BUILD)/bench/impute: $(call objects,tests/bench/impute.c tests/bench/impute_data.c) $(CORE)
$(BUILD)/bench/load $(BUILD)/bench/impute:
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

$(BUILD)/bench/impute_layouts: $(call objects,tests/bench/impute_layouts.cu \
                                   tests/bench/impute_data.c gpu/runtime.cu) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(NVCC) $(GENCODE) -o $@ $^ -lgomp
