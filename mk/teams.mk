# The benchmark rows for teams and windows.
# Global Arrays is compared with where a program links against GA_LIBS. On Debian it is in libglobalarrays-dev, which
# needs libarmci-mpi-dev, liblapack-dev, and libscalapack-openmpi-dev or libscalapack-mpich-dev.

GA_MPI = $(patsubst mpicc.%,%,$(notdir $(MPICC)))
GA_LIBS ?= -lga-$(GA_MPI) -larmci-$(GA_MPI) -lscalapack-$(GA_MPI) -llapack -lblas -lgfortran -lm
GA_SYNC = $(MPI_TARGET)/ga_sync

BENCHES += bench-teams

.PHONY: bench-teams

bench-teams: setup-mpi
	@$(MPI_CARGO) build -q --release -p roving-mpi --features bench --bin bench-teams
	@program=$(GA_SYNC); \
	$(MPICC) -O2 $(CFLAGS_STRICT) mpi/bench/teams/ga_sync.c $(GA_LIBS) -o $$program 2>$$program.log || { \
		echo "Global Arrays is left out; $$program.log says why" >&2; program=; }; \
	GA_SYNC_PROGRAM=$$program $(MPI_TARGET)/release/bench-teams $(BENCH_ARGS)
