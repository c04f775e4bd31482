/* For a Fortran program whose MPI is initialised by C. */

#include <mpi.h>
#include <stddef.h>

void initialise_from_c(void)
{
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
}
