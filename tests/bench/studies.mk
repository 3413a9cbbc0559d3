# make studies   the programs behind docs/studies.md and the figures in docs/link.md

.PHONY: studies
studies: $(BUILD)/bench/link gpu

$(BUILD)/bench/link: $(call objects,tests/bench/link.c) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK)
