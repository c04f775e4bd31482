# `make soak` runs random programs beside MPI traffic: half the time over shared memory, and half over TCP on loopback.

SOAK_SECONDS ?= 600
SOAK_SEED ?= 0

SOAK_FLAGS := -p roving-mpi --features soak --example soak

LINTS += lint-soak

.PHONY: soak lint-soak

lint-soak: setup-mpi
	$(MPI_CARGO) clippy $(SOAK_FLAGS) -- -D warnings

soak: setup-mpi
	$(MPI_CARGO) build $(SOAK_FLAGS)
	@set -e; half=$$((($(SOAK_SECONDS) + 1) / 2)); for transport in shm tcp; do \
		echo "$$half s over $$transport, on $(NP) ranks"; \
		TRANSPORT=$$transport DEADLINE=$$((half + 300)) $(MPI_RUN) $(NP) $(MPI_TARGET)/debug/examples/soak $$half $(SOAK_SEED); \
	done
	@echo "No hang, no lost message, and memory is level."
