# The C library's own tests. `make test-abt FILTER=mutex` runs those whose names contain the word.

LINTS += lint-abt
TESTS += test-abt test-abt-c++ test-abt-open-mpi test-abt-examples test-abt-exports

# libabt.so.1 as the dev profile builds it, and the C programs that use it.
ABT_OUT := target/c
ABT_HEADERS := $(wildcard abt/include/*.h)
ABT_CFLAGS := -std=c11 -D_GNU_SOURCE -g -O1 $(CFLAGS_STRICT) -Iabt/include
ABT_LIBS := -L$(ABT_OUT) -l:libabt.so.1 -Wl,-rpath,'$$ORIGIN' -pthread -lm
ABT_TEST_OBJECTS := $(patsubst abt/tests/c/%.c,$(ABT_OUT)/%.o,$(wildcard abt/tests/c/*.c))

.PHONY: lint-abt test-abt test-abt-c++ test-abt-open-mpi test-abt-examples test-abt-exports abt-dev

lint-abt:
	$(CC) -std=c11 -pedantic $(CFLAGS_STRICT) -fsyntax-only -x c $(ABT_HEADERS)
	$(CXX) -std=c++11 -pedantic $(CFLAGS_STRICT) -fsyntax-only -x c++ $(ABT_HEADERS)

abt-dev:
	$(CARGO) build -p roving-abt
	@mkdir -p $(ABT_OUT) && ln -sf ../debug/libabt.so $(ABT_OUT)/libabt.so.1

$(ABT_OUT)/%.o: abt/tests/c/%.c $(wildcard abt/tests/c/*.h) $(ABT_HEADERS) | abt-dev
	$(CC) $(ABT_CFLAGS) -c $< -o $@

$(ABT_OUT)/tests: $(ABT_TEST_OBJECTS)
	$(CC) $^ $(ABT_LIBS) -o $@

test-abt: $(ABT_OUT)/tests
	$< $(FILTER)
	ROVING_SWITCH=corosensei $< $(FILTER)

# With the C++ runtime as a shared library, and linked in.
test-abt-c++: abt-dev
	set -e; for linking in '' -static-libstdc++; do \
		$(CXX) -std=c++17 -g -O1 $(CFLAGS_STRICT) -Iabt/include abt/tests/exceptions.cpp $$linking $(ABT_LIBS) -o $(ABT_OUT)/exceptions; \
		for switch in '' corosensei; do ROVING_SWITCH=$$switch timeout 120 $(ABT_OUT)/exceptions; done; \
	done

# A library is known as Open MPI's by its name, or else by a global symbol.
test-abt-open-mpi: abt-dev
	$(CC) $(ABT_CFLAGS) abt/tests/open_mpi.c $(ABT_LIBS) -ldl -o $(ABT_OUT)/open_mpi
	set -e; for pair in libopen-pal.so:local librenamed.so:global; do \
		$(CC) $(ABT_CFLAGS) -DLIBRARY -shared -fPIC abt/tests/open_mpi.c $(ABT_LIBS) -o $(ABT_OUT)/$${pair%:*}; \
		timeout 120 $(ABT_OUT)/open_mpi $(ABT_OUT)/$${pair%:*} $${pair#*:}; \
	done

# The example, and each C program in the guide.
test-abt-examples: abt-dev
	rm -f $(ABT_OUT)/guide-*
	awk '/^```/ { file = $$0 == "```c" ? "$(ABT_OUT)/guide-" NR ".c" : ""; next } file { print >file }' docs/c.md
	set -e; for source in abt/examples/*.c $(ABT_OUT)/guide-*.c; do \
		$(CC) $(ABT_CFLAGS) $$source $(ABT_LIBS) -o $(ABT_OUT)/example; timeout 120 $(ABT_OUT)/example; \
	done

test-abt-exports: abt-dev
	scripts/check-exports $(ABT_OUT)/libabt.so.1 abt/exports.txt
