# make fuzz          build every libFuzzer target, with clang, into build-fuzz/fuzz/
# make fuzz-table    run one for FUZZ_SECONDS, starting from tests/fuzz/seeds/table

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,build-fuzz/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_MAKE     = $(MAKE) --no-print-directory BUILD=build-fuzz CC=clang NVCC= \
                CFLAGS='-O1 -g -Wno-pass-failed' SANITIZE=fuzzer-no-link,address,undefined

.PHONY: fuzz
fuzz:
	@$(FUZZ_MAKE) $(FUZZ_TARGETS)

fuzz-%:
	@$(FUZZ_MAKE) build-fuzz/fuzz/fuzz_$*
	@mkdir -p build-fuzz/corpus/$*
	OMP_NUM_THREADS=1 build-fuzz/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
	    -print_final_stats=1 -artifact_prefix=build-fuzz/$*- build-fuzz/corpus/$* \
	    $(wildcard tests/fuzz/seeds/$*)

$(BUILD)/fuzz/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.c.o $(call objects,tests/fuzz/input.c) \
                      $(FL) $(CORE)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) -fsanitize=fuzzer
