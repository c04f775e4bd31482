/* Two exchanges that the two sides begin in opposite orders, so that they end only if the calls yield. */
#include <abt.h>
#include <mpi.h>

static MPI_Comm crossing_comm;
static int crossing_peer;

static void exchange(void *tag)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, crossing_peer, (intptr_t)tag, NULL, 0, MPI_INT, crossing_peer, (intptr_t)tag,
                 crossing_comm, MPI_STATUS_IGNORE);
}

#ifndef ABT
#define ABT(name) ABT_##name
#endif

static void cross(MPI_Comm comm, int peer, int side)
{
    ABT_pool pool;
    ABT_thread ults[2];
    crossing_comm = comm, crossing_peer = peer;
    ABT(self_get_last_pool)(&pool);
    for (intptr_t turn = 0; turn < 2; turn++)
        ABT(thread_create)(pool, exchange, (void *)(turn ^ side), ABT_THREAD_ATTR_NULL, &ults[turn]);
    ABT(thread_free_many)(2, ults);
}
