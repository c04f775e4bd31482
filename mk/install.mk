# `make install PREFIX=dir [DESTDIR=stage]`: the command, the C library, its headers, and its files for pkg-config and CMake.
# The library has the gdb extension inside. The copy in share/roving is for gdb's `source`.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE_DIR := $(or $(CARGO_TARGET_DIR),target)/release
STAGE = $(DESTDIR)$(abspath $(PREFIX))

# $(call pkg_config,NAME,VERSION) installs one description of the library.
pkg_config = sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@NAME@|$(1)|' -e 's|@VERSION@|$(2)|' abt/library.pc.in \
	| install -Dm644 /dev/stdin "$(STAGE)/lib/pkgconfig/$(1).pc"

.PHONY: abt-release install install-library

# Cargo leaves out link-time optimisation when it builds the rlib too.
abt-release:
	$(CARGO) rustc --release -p roving-abt --features c-library --lib --crate-type cdylib,staticlib

install-library: abt-release
	install -Dm755 $(RELEASE_DIR)/libabt.so "$(STAGE)/lib/libabt.so.1"
	ln -sf libabt.so.1 "$(STAGE)/lib/libabt.so"
	install -m644 $(RELEASE_DIR)/libabt.a "$(STAGE)/lib"
	install -Dm644 -t "$(STAGE)/include" $(ABT_HEADERS)
	$(call pkg_config,roving,$(VERSION))
	$(call pkg_config,argobots,$(shell sed -n 's/^#define ABT_VERSION "\(.*\)"/\1/p' abt/include/abt.h))
	install -Dm644 -t "$(STAGE)/lib/cmake/Roving" abt/cmake/RovingConfig.cmake
	sed 's|@VERSION@|$(VERSION)|' abt/cmake/RovingConfigVersion.cmake.in \
		| install -m644 /dev/stdin "$(STAGE)/lib/cmake/Roving/RovingConfigVersion.cmake"
	install -Dm644 -t "$(STAGE)/share/roving" $(GDB_EXTENSION)

install: install-library
	$(CARGO) build --release -p roving --bin roving
	install -Dm755 -t "$(STAGE)/bin" $(RELEASE_DIR)/roving

# The source archive, and the checks on what users install.

DIST = target/dist/roving-$(VERSION).tar.gz

.PHONY: dist test-dist

dist:
	$(CARGO) metadata --format-version 1 >/dev/null
	@mkdir -p $(dir $(DIST))
	{ git ls-files; echo Cargo.lock; } | sort -u | tar --create --files-from - --transform 's,^,roving-$(VERSION)/,S' \
		--owner 0 --group 0 --mtime @$$(git log -1 --format=%ct) | gzip -n >$(DIST)

test-dist: dist setup-mpi
	@scripts/install-packages cmake g++ gfortran pkg-config
	MPICC=$(MPICC) scripts/test-dist $(DIST)
