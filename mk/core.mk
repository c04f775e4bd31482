# The crates that need no MPI.

LINTS += lint-core
TESTS += test-core

# For the examples in the docs and the unit tests, which have no deadline of their own.
WITH_DEADLINE = $(RUNNER)='timeout 900'

.PHONY: lint-core test-core test-lto

lint-core:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --all-targets --all-features -- -D warnings
	$(CARGO) clippy -p roving-test-support --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --no-deps --all-features

test-core:
	$(WITH_DEADLINE) $(CARGO) test --all-features

# Only an optimiser that sees the whole program can keep a thread-local's address across a yield.
test-lto:
	$(WITH_DEADLINE) $(CARGO) test --release -p roving --test api thread_locals

# The C library's own tests. `make test-abt FILTER=mutex` runs those whose names contain the word.

LINTS += lint-abt
TESTS += test-abt test-abt-c++ test-abt-open-mpi test-abt-dlopen test-abt-examples test-abt-exports

# libabt.so.1 as the dev profile builds it, and the C programs that use it.
ABT_OUT := target/c
# All that is installed in include/: the headers, and the source of the Fortran module.
ABT_HEADERS := $(wildcard abt/include/*)
ABT_CFLAGS := -std=c11 -D_GNU_SOURCE -g -O1 $(CFLAGS_STRICT) -Iabt/include
ABT_LIBS := -L$(ABT_OUT) -l:libabt.so.1 -Wl,-rpath,'$$ORIGIN' -pthread -lm
ABT_TEST_OBJECTS := $(patsubst tests/abt/%.c,$(ABT_OUT)/%.o,$(wildcard tests/abt/*.c))

.PHONY: lint-abt test-abt test-abt-c++ test-abt-open-mpi test-abt-dlopen test-abt-examples test-abt-exports abt-dev

lint-abt:
	$(CC) -std=c11 -pedantic $(CFLAGS_STRICT) -fsyntax-only -x c $(filter %.h,$(ABT_HEADERS))
	$(CXX) -std=c++11 -pedantic $(CFLAGS_STRICT) -fsyntax-only -x c++ $(filter %.h,$(ABT_HEADERS))

abt-dev:
	$(CARGO) build -p roving-abt --features c-library
	@mkdir -p $(ABT_OUT) && ln -sf ../debug/libabt.so $(ABT_OUT)/libabt.so.1

$(ABT_OUT)/%.o: tests/abt/%.c $(wildcard tests/abt/*.h) $(filter %.h,$(ABT_HEADERS)) | abt-dev
	$(CC) $(ABT_CFLAGS) -c $< -o $@

$(ABT_OUT)/tests: $(ABT_TEST_OBJECTS)
	$(CC) $^ $(ABT_LIBS) -o $@

test-abt: $(ABT_OUT)/tests
	$< $(FILTER)
	ROVING_SWITCH=corosensei $< $(FILTER)

# With the C++ runtime as a shared library, and linked in.
test-abt-c++: abt-dev
	set -e; for linking in '' -static-libstdc++; do \
		$(CXX) -std=c++17 -g -O1 $(CFLAGS_STRICT) -Iabt/include tests/abt/programs/exceptions.cpp $$linking $(ABT_LIBS) -o $(ABT_OUT)/exceptions; \
		for switch in '' corosensei; do ROVING_SWITCH=$$switch timeout 120 $(ABT_OUT)/exceptions; done; \
	done

# A library is known as Open MPI's by its name, or else by a global symbol.
test-abt-open-mpi: abt-dev
	$(CC) $(ABT_CFLAGS) tests/abt/programs/open_mpi.c $(ABT_LIBS) -ldl -o $(ABT_OUT)/open_mpi
	set -e; for pair in libopen-pal.so:local librenamed.so:global; do \
		$(CC) $(ABT_CFLAGS) -DLIBRARY -shared -fPIC tests/abt/programs/open_mpi.c $(ABT_LIBS) -o $(ABT_OUT)/$${pair%:*}; \
		timeout 120 $(ABT_OUT)/open_mpi $(ABT_OUT)/$${pair%:*} $${pair#*:}; \
	done

test-abt-dlopen: abt-dev
	$(CC) $(ABT_CFLAGS) -DLIBRARY -shared -fPIC tests/abt/programs/crowded_tls.c -o $(ABT_OUT)/filler.so
	$(CC) $(ABT_CFLAGS) tests/abt/programs/crowded_tls.c -ldl -o $(ABT_OUT)/crowded_tls
	timeout 120 $(ABT_OUT)/crowded_tls $(ABT_OUT)/filler.so $(ABT_OUT)/libabt.so.1

# The example, and each C program in the guide. tests/languages runs the one that needs ranks.
test-abt-examples: abt-dev
	rm -f $(ABT_OUT)/guide-*
	awk '/^```/ { file = $$0 == "```c" ? "$(ABT_OUT)/guide-" NR ".c" : ""; next } file { print >file }' docs/c.md
	set -e; for source in abt/examples/*.c $$(grep -L '<mpi.h>' $(ABT_OUT)/guide-*.c); do \
		$(CC) $(ABT_CFLAGS) $$source $(ABT_LIBS) -o $(ABT_OUT)/example; timeout 120 $(ABT_OUT)/example; \
	done

test-abt-exports: abt-dev
	scripts/check-exports $(ABT_OUT)/libabt.so.1 abt/exports.txt

# The loom models. `make loom FILTER=mutex` runs those whose names match.
# `make loom-mutants` checks that they notice each weakened ordering. Its FILTER matches paths and functions.

LINTS += lint-loom
TESTS += loom

LOOM_ENV := RUSTFLAGS="--cfg roving_loom"
LOOM_FLAGS := -p roving-loom-tests --profile loom --target-dir target/loom

.PHONY: lint-loom loom loom-mutants

lint-loom:
	$(LOOM_ENV) $(CARGO) clippy $(LOOM_FLAGS) --all-targets --all-features -- -D warnings

loom:
	$(LOOM_ENV) timeout 900 $(CARGO) test $(LOOM_FLAGS) --test models -- $(FILTER)

loom-mutants:
	ulimit -c 0; nice $(CARGO) run -q -p roving-loom-tests --features mutants -- $(FILTER)

# Models of a program that uses Roving, and the examples of docs/loom.md. They are small, so they are not optimised.

LINTS += lint-loom-downstream lint-loom-mpi
TESTS += loom-downstream

DOWNSTREAM_ENV := RUSTFLAGS="--cfg loom" RUSTDOCFLAGS="--cfg loom"
DOWNSTREAM_FLAGS := -p roving-loom-downstream --target-dir target/loom-downstream

.PHONY: lint-loom-downstream lint-loom-mpi loom-downstream

lint-loom-downstream:
	$(DOWNSTREAM_ENV) $(CARGO) clippy $(DOWNSTREAM_FLAGS) --all-targets -- -D warnings

# A program that has models may use MPI too. With `--target`, the build scripts get no flags, and so are not rebuilt.
lint-loom-mpi: setup-mpi
	$(DOWNSTREAM_ENV) $(MPI_CARGO) check -p roving-mpi --features roving/loom --target $(shell rustc --print host-tuple)

# The planted faults panic, and their backtraces would take longer than the models.
# The second command has the flag without the feature, and its examples would panic if loom ran under them.
loom-downstream:
	$(DOWNSTREAM_ENV) RUST_BACKTRACE=0 timeout 900 $(CARGO) test $(DOWNSTREAM_FLAGS) -- $(FILTER)
	$(DOWNSTREAM_ENV) timeout 900 $(CARGO) test -p roving-pthread --doc --target-dir target/loom-downstream

# `make sanitize` runs ASan, TSan and valgrind. FILTER=word picks checks by name.

.PHONY: sanitize

sanitize: abt-dev
	@scripts/install-packages valgrind
	CC="$(CC)" CFLAGS="$(ABT_CFLAGS)" scripts/sanitize '$(FILTER)'

# `make test-aarch64` runs the tests that need no MPI on aarch64, under qemu-user. FILTER=word picks tests by name.
# It builds with the oldest Rust that Cargo.toml promises, and so checks that too.

.PHONY: test-aarch64

test-aarch64:
	@scripts/install-packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	CFLAGS_ABT="$(ABT_CFLAGS)" scripts/test-aarch64 '$(FILTER)'
