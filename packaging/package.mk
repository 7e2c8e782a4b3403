# One tree serves `make install`, the tarball and the wheel. docs/internals/releasing.md describes it.
PREFIX ?= /usr/local
# A shell such as dash or zsh leaves the ~ of PREFIX=~/x alone.
DESTINATION = $(DESTDIR)$(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))
TARBALL := cuguard-$(VERSION)-linux-$(ARCH)

.PHONY: install uninstall dist dist-x86_64 dist-aarch64 tarball wheel
# `install` replaces a file by a new one, so a running job keeps the shim that it has mapped.
install: all
	install -D -m 755 $(BUILD)/cuguard '$(DESTINATION)/bin/cuguard'
	install -D -m 755 $(BUILD)/libcuguard.so '$(DESTINATION)/libexec/cuguard/libcuguard.so'
	install -D -m 644 -t '$(DESTINATION)/share/licenses/cuguard' LICENSE packaging/licenses/*
ifeq ($(TOOLCHAIN),conda)
	packaging/bundle.sh $(ARCH) '$(CONDA_ENV)' '$(CONDA_LIBRARIES)' '$(DESTINATION)'
endif

uninstall:
	rm -rf '$(DESTINATION)/bin/cuguard' '$(DESTINATION)/libexec/cuguard' \
	  '$(DESTINATION)/share/licenses/cuguard'

# Each processor's files can be built alone. dist-aarch64 cross-compiles on x86-64.
dist:
	$(MAKE) dist-x86_64
	$(MAKE) dist-aarch64

dist-x86_64 dist-aarch64:
	$(MAKE) tarball ARCH=$(@:dist-%=%) TOOLCHAIN=conda BUILD=$(BUILD)
	$(MAKE) wheel ARCH=$(@:dist-%=%) TOOLCHAIN=conda BUILD=$(BUILD)

tarball:
	rm -rf $(BUILD)/$(TARBALL)
	$(MAKE) install TOOLCHAIN=conda BUILD=$(BUILD)/release$(filter -aarch64,-$(ARCH)) DESTDIR= \
	  PREFIX=$(BUILD)/$(TARBALL)
	mkdir -p dist
	tar -C $(BUILD) --owner=0 --group=0 --sort=name -czf dist/$(TARBALL).tar.gz $(TARBALL)

wheel:
	TOOLCHAIN=conda CUGUARD_ARCH=$(ARCH) $(DEPS)/pip/bin/pip wheel --quiet --no-deps --wheel-dir dist .
