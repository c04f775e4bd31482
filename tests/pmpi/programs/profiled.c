/* Makes a few calls that must yield, for profiler.c to count. */
#include "crossing.h"

int main(void)
{
    int me, level;
    MPI_File file;
    ABT_init(0, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    cross(MPI_COMM_WORLD, 1 - me, me);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_open(MPI_COMM_WORLD, "profiled.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_close(&file);
    MPI_Finalize();
    return ABT_finalize();
}
