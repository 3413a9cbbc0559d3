# Installing and packaging: see docs/install.md.

PREFIX      ?= /usr/local
LIBDIR      ?= $(PREFIX)/lib
DESTDIR     ?=
PACKAGE_DIR ?= $(BUILD)

# These are quoted for the shell, so that a path may have spaces.
bin     = "$(DESTDIR)$(PREFIX)/bin"
lib     = "$(DESTDIR)$(LIBDIR)"
headers = "$(DESTDIR)$(PREFIX)/include"
share   = "$(DESTDIR)$(PREFIX)/share"

DATA    := install -D -m 644
SAMPLES := $(addprefix datasets/,breast credit_data lending_club randhie claims monthly)

.PHONY: install uninstall dist deb

# The program lies beside its GPU module, and bin/ has a link to it. A module that was built is
# installed even if nvcc is not found now, as may happen under sudo.
install: all
	install -D -t $(lib)/vfl $(BUILD)/vfl
	rm -f $(lib)/vfl/libvfl_gpu.so
	[ ! -f $(BUILD)/libvfl_gpu.so ] || $(DATA) -t $(lib)/vfl $(BUILD)/libvfl_gpu.so
	$(DATA) -t $(lib)/vfl/tools/benchmark fl/python/tools/benchmark/*.py
	$(DATA) -t $(lib)/vfl/tools/convert fl/python/tools/convert/*.py
	$(DATA) -t $(lib)/vfl/tools/experiment fl/python/tools/experiment/*.py
	install -d $(bin)
	ln -sfr $(lib)/vfl/vfl $(bin)/vfl
	$(DATA) -t $(lib) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $(lib)/libvfl.so
	$(DATA) -t $(headers)/vfl core/library/vfl/paillier.h
	printf '%s\n' "prefix=$(PREFIX)" 'Name: vfl' 'Version: $(VERSION)' \
	    'Description: Batched Paillier encryption on the CPU or a GPU' \
	    'Cflags: -I"$${prefix}/include"' 'Libs: -L"$(LIBDIR)" -lvfl' | \
	    $(DATA) /dev/stdin $(lib)/pkgconfig/vfl.pc
	$(DATA) -t $(share)/man/man1 docs/vfl.1
	$(DATA) fl/package/completion.bash $(share)/bash-completion/completions/vfl
	$(DATA) -t $(share)/vfl/configs $(wildcard configs/*.json)
	$(DATA) -t $(share)/vfl/datasets $(wildcard $(SAMPLES:=_*.csv*)) datasets/README.md datasets/LICENSE-*
	$(DATA) -t $(share)/doc/vfl $(wildcard docs/*.md docs/*.png) docs/example.c CHANGELOG.md
	$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || /sbin/ldconfig)

uninstall:
	rm -f $(bin)/vfl $(lib)/$(SONAME) $(lib)/libvfl.so $(lib)/pkgconfig/vfl.pc \
	    $(share)/man/man1/vfl.1 $(share)/bash-completion/completions/vfl
	rm -rf $(lib)/vfl $(headers)/vfl $(share)/vfl $(share)/doc/vfl

# Only what is committed, so that no data file of the user's goes with it.
dist:
	@mkdir -p "$(PACKAGE_DIR)"
	git archive --prefix=vfl-$(VERSION)/ -o "$(PACKAGE_DIR)/vfl-$(VERSION).tar.gz" HEAD

deb: all
	@mkdir -p "$(PACKAGE_DIR)"
	MAKE='$(MAKE)' fl/package/deb.sh "$(PACKAGE_DIR)" $(VERSION)
