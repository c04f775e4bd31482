/* Uses the recipe of docs/safety.md round a collective library that has global state. */
#include <abt.h>
#include <mpi.h>
#include <stdlib.h>

enum { ULTS = 4 };

void begin_turn(MPI_Comm comm), end_turn(void);

static MPI_Comm comms[ULTS];
static intptr_t library_state;

static void use_library(void *argument)
{
    intptr_t own = (intptr_t)argument;
    begin_turn(comms[own]);
    library_state = own;
    MPI_Barrier(comms[own]);
    ABT_thread_yield();
    if (library_state != own)
        abort();
    end_turn();
}

int main(void)
{
    int me;
    ABT_pool pool;
    ABT_thread ults[ULTS];
    ABT_init(0, NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    ABT_self_get_last_pool(&pool);
    for (int index = 0; index < ULTS; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
    for (intptr_t index = 0; index < ULTS; index++)
        ABT_thread_create(pool, use_library, (void *)(me ? index : ULTS - 1 - index), ABT_THREAD_ATTR_NULL, &ults[index]);
    ABT_thread_free_many(ULTS, ults);
    MPI_Finalize();
    return ABT_finalize();
}
