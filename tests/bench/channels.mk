# make build/bench/channels: the speed of the channels and of set intersection.
$(BUILD)/bench/channels: $(call objects,tests/bench/channels.c) $(FL) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

test-programs: $(BUILD)/bench/channels
