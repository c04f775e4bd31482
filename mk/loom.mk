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
