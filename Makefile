# Each part of the project keeps its targets in mk/, and adds its checks to the lists below.

CARGO ?= cargo
CFLAGS_STRICT := -Wall -Wextra -Werror

# Targets that install what the checks need, that lint, and that test.
SETUP :=
LINTS :=
TESTS :=

.DEFAULT_GOAL := build
.NOTPARALLEL:

include $(sort $(wildcard mk/*.mk))

.PHONY: build setup lint test clean

build:
	$(CARGO) build --release

setup: $(SETUP)

lint: setup $(LINTS)

test: lint $(TESTS)

clean:
	$(CARGO) clean
