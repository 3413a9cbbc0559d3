# vfl with some of its functions wrapped, for tests/jobs/test_transcript.py.
WRAPPED := vfl_net_send vfl_private_key_generate vfl_cipher_open vfl_link_mask randombytes_buf \
           crypto_stream_xchacha20 vfl_objective_anchor vfl_extension_pads

$(BUILD)/tests/spied-vfl: $(call objects,tests/transcript/spy.c fl/main.c) $(FL) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) $(WRAPPED:%=-Wl,--wrap=%)

test-programs: $(BUILD)/tests/spied-vfl
