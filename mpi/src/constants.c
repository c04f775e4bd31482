/* Macros of mpi.h that mpi-sys has no symbol for. raw.rs declares them. */
#include <mpi.h>

void *const roving_mpi_in_place = MPI_IN_PLACE;
const MPI_Datatype roving_mpi_packed = MPI_PACKED;
const int roving_mpi_combiner_named = MPI_COMBINER_NAMED;
const int roving_mpi_combiner_contiguous = MPI_COMBINER_CONTIGUOUS;
const int roving_mpi_combiner_dup = MPI_COMBINER_DUP;
const int roving_mpi_combiner_resized = MPI_COMBINER_RESIZED;
const int roving_mpi_combiner_struct = MPI_COMBINER_STRUCT;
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

/* The build script makes a Rust condition of this. */
#ifdef SHOW_MARKS
MARKS_ARE version == MPI_VERSION && subversion == MPI_SUBVERSION && longest_error == MPI_MAX_ERROR_STRING
#endif
