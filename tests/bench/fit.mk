# make bench-fit    the benchmarks of docs/plaintext-fit.md, as build/bench/{fit,sparse}

FIT_BENCHES := $(addprefix $(BUILD)/bench/,fit sparse)

.PHONY: bench-fit
bench-fit: $(FIT_BENCHES) gpu

$(FIT_BENCHES): $(BUILD)/bench/%: $(call objects,tests/bench/%.c tests/bench/fit_support.c) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)
