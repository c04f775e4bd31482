# The gdb extension. `make test-gdb FILTER=word` runs the checks whose names match.

GDB_EXTENSION := ult/src/inspect/roving_gdb.py
GDB_DATA_DIR ?= $(shell gdb --nx --batch -ex 'python print(gdb.PYTHONDIR)')/..

SETUP += setup-gdb
TESTS += test-gdb

.PHONY: setup-gdb test-gdb install-gdb

setup-gdb:
	@scripts/install-packages gdb

test-gdb: setup-gdb abt-dev
	$(CARGO) build -p roving --example hung
	CC='$(CC)' CFLAGS='$(ABT_CFLAGS)' tests/gdb/run target/debug '$(FILTER)'

# Every gdb loads what is in this folder, even that of the shell's `gcore`, which reads no settings. It is outside PREFIX.
install-gdb:
	install -Dm644 -t "$(DESTDIR)$(abspath $(GDB_DATA_DIR))/python/gdb/command" $(GDB_EXTENSION)
