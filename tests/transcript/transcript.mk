# vfl with some of its functions wrapped (spy.h), for tests/jobs/spied.py.
SPIES   := $(wildcard tests/transcript/*.c)
WRAPPED := $(shell sed -n 's/^WRAP(\(.*\));$$/\1/p' $(SPIES))

$(BUILD)/tests/spied-vfl: $(call objects,$(SPIES) fl/main.c) $(FL) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) $(WRAPPED:%=-Wl,--wrap=%)

test-programs: $(BUILD)/tests/spied-vfl
