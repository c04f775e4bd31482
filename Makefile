# Each part of the project keeps its targets in mk/, and adds its checks to the lists below.

CARGO ?= cargo
CFLAGS_STRICT := -Wall -Wextra -Werror
# The name of the variable that gives cargo a command to run each test program under.
RUNNER = CARGO_TARGET_$(shell rustc --print host-tuple | tr a-z- A-Z_)_RUNNER

# Targets that install what the checks need, that lint, and that test.
SETUP :=
LINTS :=
TESTS :=

.DEFAULT_GOAL := build
.NOTPARALLEL:

include $(sort $(wildcard mk/*.mk))

.PHONY: build setup lint test clean

build:
	$(CARGO) build --release --features roving-abt/c-library

setup: $(SETUP)

lint: setup $(LINTS)

test: lint $(TESTS)

clean:
	$(CARGO) clean
