/* Usage: calls pingpong|allreduce single|multiple ROUNDS [ULTS]
 * Prints microseconds per 8-byte message, or per reduction. Built with WITH_ULTS, each ULT of one stream has a
 * communicator of its own. Built without, it knows nothing of the runtime. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_ULTS
#include <abt.h>
#endif

static int rank, rounds;

static void pingpong(void *argument)
{
    const MPI_Comm comm = *(MPI_Comm *)argument;
    int64_t ball = 0;
    for (int turn = 0; turn < rounds; turn++) {
        if (turn % 2 == rank) {
            ball++;
            MPI_Send(&ball, 1, MPI_INT64_T, 1 - rank, 0, comm);
        } else {
            MPI_Recv(&ball, 1, MPI_INT64_T, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        }
    }
    if (ball != rounds)
        MPI_Abort(comm, 1);
}

static void allreduce(void *argument)
{
    const MPI_Comm comm = *(MPI_Comm *)argument;
    for (int64_t turn = 0, sum; turn < rounds; turn++) {
        MPI_Allreduce(&turn, &sum, 1, MPI_INT64_T, MPI_SUM, comm);
        if (sum != 2 * turn)
            MPI_Abort(comm, 1);
    }
}

static double seconds_for(void (*body)(void *), MPI_Comm *comms, int count, int round_count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    rounds = round_count;
    const double before = MPI_Wtime();
#ifdef WITH_ULTS
    ABT_thread ults[count];
    ABT_pool pool;
    ABT_self_get_last_pool(&pool);
    for (int index = 0; index < count; index++)
        if (ABT_thread_create(pool, body, &comms[index], ABT_THREAD_ATTR_NULL, &ults[index]) != ABT_SUCCESS)
            MPI_Abort(MPI_COMM_WORLD, 1);
    for (int index = 0; index < count; index++)
        ABT_thread_free(&ults[index]);
#else
    for (int index = 0; index < count; index++)
        body(&comms[index]);
#endif
    return MPI_Wtime() - before;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: %s pingpong|allreduce single|multiple ROUNDS [ULTS]\n", argv[0]);
        return 2;
    }
    void (*const body)(void *) = strcmp(argv[1], "pingpong") == 0 ? pingpong : allreduce;
    const int round_count = atoi(argv[3]), count = argc > 4 ? atoi(argv[4]) : 1;
    MPI_Comm comms[count];
    int provided;
#ifdef WITH_ULTS
    ABT_init(0, NULL);
#endif
    MPI_Init_thread(NULL, NULL, strcmp(argv[2], "single") == 0 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int index = 0; index < count; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);

    seconds_for(body, comms, count, 1 + round_count / 10);
    const double seconds = seconds_for(body, comms, count, round_count);
    if (rank == 0)
        printf("%.4f\n", seconds * 1e6 / round_count / count);
    for (int index = 0; index < count; index++)
        MPI_Comm_free(&comms[index]);
    MPI_Finalize();
    return 0;
}
