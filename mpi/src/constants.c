/* Macros of mpi.h that mpi-sys has no symbol for. raw.rs declares them. */
#include <mpi.h>

void *const roving_mpi_in_place = MPI_IN_PLACE;
const MPI_Datatype roving_mpi_packed = MPI_PACKED;
const int roving_mpi_combiner_named = MPI_COMBINER_NAMED;
const MPI_Op roving_mpi_no_op = MPI_NO_OP;
const MPI_Op roving_mpi_replace = MPI_REPLACE;

#if defined MPICH_NUMVERSION && MPICH_NUMVERSION < 50000000
const int roving_mpi_before_mpich_5 = 1;
#else
const int roving_mpi_before_mpich_5 = 0;
#endif

#ifdef OPEN_MPI
const int roving_mpi_open_mpi = OMPI_MAJOR_VERSION;
#else
const int roving_mpi_open_mpi = 0;
#endif
