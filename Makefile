# make             build/vfl and libvfl, and the GPU module beside them when nvcc is found
# make test        every test (tests/run.sh)
# make lint        formatting and static checks
# make install     under PREFIX; also uninstall, dist and deb (docs/install.md)
# make NVCC=       build without CUDA
# make BUILD=build-asan SANITIZE=address,undefined

BUILD    ?= build
CFLAGS   ?= -O2 -g
NVCC     ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
SANITIZE ?=
WERROR   ?=

# A build keeps the settings that it was given, each in a file, until others are given. Objects
# depend on those files. So a change compiles them again, and a later `make install` does not.
SETTINGS      := $(BUILD)/settings
C_SETTINGS    := CC CFLAGS CPPFLAGS LDFLAGS SANITIZE
CUDA_SETTINGS := CUDA_ARCHS NVCCFLAGS $(if $(filter undefined file,$(origin NVCC))$(NVCC),NVCC)

define keep_setting
ifeq ($$(filter command environment,$$(origin $1)),)
    ifneq ($$(wildcard $(SETTINGS)/$1),)
        $1 := $$(file <$(SETTINGS)/$1)
    endif
else ifneq ($$(wildcard $(SETTINGS)/$1)=$$($1),$(SETTINGS)/$1=$$(file <$(SETTINGS)/$1))
    CHANGED += $(SETTINGS)/$1
endif
endef
CHANGED :=
$(foreach name,$(C_SETTINGS) $(CUDA_SETTINGS),$(eval $(call keep_setting,$(name))))
settings = $(filter $(addprefix $(SETTINGS)/,$1),$(CHANGED) $(wildcard $(SETTINGS)/*))

VERSION  := $(shell sed -n 's/.*VFL_VERSION "\(.*\)"/\1/p' core/base/basics.h)
SONAME   := libvfl.so.0
PACKAGES := gmp libsodium libcjson openblas lapacke zlib libssl libcrypto ompi-c libmicrohttpd gnutls sqlite3
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes \
            -Wmissing-prototypes -Wformat=2 -Wundef -Wvla $(WERROR)
# libarchive is loaded only when a file needs it, so the build takes just its headers.
INCLUDES := -I. -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) libarchive))
RUNTIME  := -fopenmp -pthread $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
COMPILE   = $(CC) -std=c11 -fPIC -fvisibility=hidden $(INCLUDES) $(WARNINGS) $(RUNTIME) $(CPPFLAGS) $(CFLAGS)
LIBS     := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lcsv -lunistring -ldl -lm
LINK      = $(CC) $(RUNTIME) $(LDFLAGS) -o $@ $^ $(LIBS)

objects   = $(patsubst %,$(BUILD)/obj/%.o,$(1))
CORE     := $(BUILD)/libcore.a
FL       := $(BUILD)/libfl.a
UNITS    := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
SUPPORT  := $(BUILD)/libsupport.a

.PHONY: all gpu test-programs test lint clean $(CHANGED)
.SECONDARY:
all: $(BUILD)/vfl $(BUILD)/tools $(BUILD)/$(SONAME) gpu

$(SETTINGS)/%: export SETTING = $($(@F))
$(call settings,$(C_SETTINGS) $(CUDA_SETTINGS)):
	@mkdir -p $(@D)
	@printf '%s\n' "$$SETTING" >$@

# The commands that are Python programs.
$(BUILD)/tools:
	@mkdir -p $(@D)
	@ln -sfnr fl/python/tools $@

$(BUILD)/vfl: $(call objects,fl/main.c) $(FL) $(CORE)
	@echo "LINK $@"
	@$(LINK)

# GMP keeps pointers into the library, so it is never unloaded.
$(BUILD)/$(SONAME): $(call objects,$(wildcard core/library/*.c)) $(CORE)
	@echo "LINK $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME),-z,nodelete,--version-script=core/library/exports.map

$(CORE): $(call objects,$(wildcard core/*/*.c))
$(FL): $(call objects,$(wildcard fl/*/*.c fl/*/*/*.c))
$(SUPPORT): $(call objects,$(wildcard tests/support/*.c))
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

# It needs the C library's iconv.h, which a package's folder may hide, as conda's does.
$(call objects,core/table/bytes.c): INCLUDES := $(subst -isystem,-idirafter,$(INCLUDES))

# Below -O2 its limbs leave the registers, and the sanitizers check every move of them.
$(call objects,core/cipher/engine_ifma.c): override CFLAGS += $(if $(SANITIZE),-O2)

$(BUILD)/obj/%.c.o: %.c $(call settings,$(C_SETTINGS))
	@mkdir -p $(@D)
	@echo "CC   $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/unit/test_%.c.o $(SUPPORT) $(FL) $(CORE)
	@mkdir -p $(@D)
	@$(LINK) $(shell pkg-config --libs check)

test-programs: all $(UNITS)

test: test-programs
	BUILD=$(BUILD) tests/run.sh

lint:
	INCLUDES='$(INCLUDES) -Icore/library' .ci/lint

clean:
	rm -rf $(BUILD)

include gpu/module.mk fl/package/install.mk $(wildcard tests/*/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
