/* Macros of mpi.h that mpi-sys has no symbol for. raw.rs declares them. */
#include <mpi.h>

void *const roving_mpi_in_place = MPI_IN_PLACE;
const MPI_Op roving_mpi_no_op = MPI_NO_OP;
const MPI_Op roving_mpi_replace = MPI_REPLACE;

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION <= 4
const _Bool roving_mpi_is_open_mpi_4 = 1;
#else
const _Bool roving_mpi_is_open_mpi_4 = 0;
#endif
const MPI_Datatype roving_mpi_packed = MPI_PACKED;
