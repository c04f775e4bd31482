/* ULTs that wait inside OpenMP parallel regions. With `stuck`, one waits there for another of its worker, in MPI on
   rank 0 and asleep on rank 1, and the job never ends. */
#include <abt.h>
#include <mpi.h>
#include <omp.h>
#include <stdlib.h>

static int me;
static ABT_eventual eventual;

static void sum_with_a_team(void *tag)
{
    int sum = 0, team = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
#pragma omp master
        {
            team = omp_get_level() == 1 ? omp_get_num_threads() : 0;
            ABT_thread_yield();
            MPI_Sendrecv(NULL, 0, MPI_INT, 1 - me, (intptr_t)tag, NULL, 0, MPI_INT, 1 - me, (intptr_t)tag,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Barrier(MPI_COMM_WORLD);
        }
#pragma omp for
        for (int term = 1; term <= 100; term++)
            sum += term;
    }
    if (team != 2 || sum != 5050)
        abort();
}

static void wait_or_release(void *is_second)
{
    if (is_second) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
        ABT_eventual_set(eventual, NULL, 0);
        return;
    }
#pragma omp parallel num_threads(2)
#pragma omp master
    me ? ABT_eventual_wait(eventual, NULL) : MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(int count, char **arguments)
{
    (void)arguments;
    int level;
    ABT_pool pool;
    ABT_thread ults[2];
    ABT_init(0, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    ABT_eventual_create(0, &eventual);
    ABT_self_get_last_pool(&pool);
    for (intptr_t turn = 0; turn < 2; turn++)
        ABT_thread_create(pool, count > 1 ? wait_or_release : sum_with_a_team, (void *)turn, ABT_THREAD_ATTR_NULL,
                          &ults[turn]);
    ABT_thread_free_many(2, ults);
    MPI_Finalize();
    return ABT_finalize();
}
