# The programs behind two figures in docs/performance.md. The second needs nvcc.

$(BUILD)/bench/load: $(call objects,tests/bench/load.c) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

$(BUILD)/bench/products: $(call objects,tests/bench/products.cu gpu/runtime.cu \
                           $(addprefix gpu/cipher/,limb_ring.cu rns.cu tensor_ring_sm90a.cu)) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(NVCC) $(GENCODE) -o $@ $^ -lgmp -lsodium -lgomp
