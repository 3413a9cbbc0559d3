# The programs behind some figures in docs/performance.md. The last needs nvcc.

$(BUILD)/bench/load $(BUILD)/bench/lattice: $(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.c.o $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

$(BUILD)/bench/products: $(call objects,tests/bench/products.cu gpu/runtime.cu \
                           $(addprefix gpu/cipher/,limb_ring.cu rns.cu tensor_ring_sm90a.cu)) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(NVCC) $(GENCODE) -o $@ $^ -lgmp -lsodium -lgomp
