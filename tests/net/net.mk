# The program that tests/jobs/test_channels.py and test_faults.py run as a job's ranks.
$(BUILD)/tests/net/scenes: $(call objects,tests/net/scenes.c) $(FL) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)

test-programs: $(BUILD)/tests/net/scenes
