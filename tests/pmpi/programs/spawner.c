/* On one rank. Spawns a copy of itself in each of the two ways, and crosses calls with it. */
#include "crossing.h"

#include <string.h>

/* The child begins with the exchange that its parent makes last, and the barrier must have one form. */
static void meet(MPI_Comm other, int is_child)
{
    cross(other, 0, is_child);
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
}

int main(int count, char **arguments)
{
    char *words[] = {"a b=$c", NULL};
    MPI_Comm other;
    ABT_init(0, NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        if (count != 2 || strcmp(arguments[1], words[0]) != 0)
            MPI_Abort(MPI_COMM_WORLD, 1);
        meet(other, 1);
    } else {
        MPI_Comm_spawn(arguments[0], words, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        meet(other, 0);
        MPI_Comm_spawn_multiple(1, arguments, (char **[]){words}, (int[]){1}, (MPI_Info[]){MPI_INFO_NULL}, 0,
                                MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        meet(other, 0);
    }
    MPI_Finalize();
    return ABT_finalize();
}
