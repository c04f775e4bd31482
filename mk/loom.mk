# The loom models. `make loom FILTER=mutex` runs those whose names match.

LINTS += lint-loom
TESTS += loom

LOOM_ENV := RUSTFLAGS="--cfg roving_loom"
LOOM_FLAGS := -p roving-loom-tests --profile loom --target-dir target/loom

.PHONY: lint-loom loom

lint-loom:
	$(LOOM_ENV) $(CARGO) clippy $(LOOM_FLAGS) --all-targets -- -D warnings

loom:
	$(LOOM_ENV) timeout 900 $(CARGO) test $(LOOM_FLAGS) --tests -- $(FILTER)
