# make build/bench/products: the GPU engines' modular products alone. It needs nvcc.

$(BUILD)/bench/products: $(call objects,tests/bench/products.cu gpu/runtime.cu \
                           $(addprefix gpu/cipher/,limb_ring.cu rns.cu tensor_ring_sm90a.cu)) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(NVCC) $(GENCODE) -o $@ $^ -lgmp -lsodium -lgomp
