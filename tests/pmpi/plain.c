/* A program that knows nothing of ULTs. */
#include "level.h"

int main(void)
{
    int one = 1, ranks = 0;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    print_levels();
    MPI_Finalize();
    return ranks != 2;
}
