/* Usage: calls pingpong|allreduce single|multiple time|ratio ROUNDS [ULTS]
 * `time` prints microseconds per 8-byte message, or per reduction. `ratio` prints the time of the `MPI_` calls over
 * that of the `PMPI_` ones, as the median of short blocks that take turns, so that the machine's drift cancels out.
 * Built with WITH_ULTS, each ULT of one stream has a communicator of its own. Built without, it knows nothing of the
 * runtime. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_ULTS
#include <abt.h>
#endif

enum { BLOCKS = 401 };

static int rank, rounds, is_stock;

#define CALL(name, ...) (is_stock ? PMPI_##name(__VA_ARGS__) : MPI_##name(__VA_ARGS__))

static void pingpong(void *argument)
{
    const MPI_Comm comm = *(MPI_Comm *)argument;
    int64_t ball = 0;
    for (int turn = 0; turn < rounds; turn++) {
        if (turn % 2 == rank) {
            ball++;
            CALL(Send, &ball, 1, MPI_INT64_T, 1 - rank, 0, comm);
        } else {
            CALL(Recv, &ball, 1, MPI_INT64_T, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        }
    }
    if (ball != rounds)
        MPI_Abort(comm, 1);
}

static void allreduce(void *argument)
{
    const MPI_Comm comm = *(MPI_Comm *)argument;
    for (int64_t turn = 0, sum; turn < rounds; turn++) {
        CALL(Allreduce, &turn, &sum, 1, MPI_INT64_T, MPI_SUM, comm);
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

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static double median_ratio(void (*body)(void *), MPI_Comm *comms, int count, int round_count)
{
    double ratios[BLOCKS], seconds[2];
    for (int block = 0; block < BLOCKS; block++) {
        for (int turn = 0; turn < 2; turn++) {
            is_stock = (block + turn) % 2;
            seconds[is_stock] = seconds_for(body, comms, count, 1 + round_count / BLOCKS);
        }
        ratios[block] = seconds[0] / seconds[1];
    }
    qsort(ratios, BLOCKS, sizeof *ratios, ascending);
    return ratios[BLOCKS / 2];
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fprintf(stderr, "usage: %s pingpong|allreduce single|multiple time|ratio ROUNDS [ULTS]\n", argv[0]);
        return 2;
    }
    void (*const body)(void *) = strcmp(argv[1], "pingpong") == 0 ? pingpong : allreduce;
    const int round_count = atoi(argv[4]), count = argc > 5 ? atoi(argv[5]) : 1;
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
    const double sample = strcmp(argv[3], "ratio") == 0
                              ? median_ratio(body, comms, count, round_count)
                              : seconds_for(body, comms, count, round_count) * 1e6 / round_count / count;
    if (rank == 0)
        printf("%.4f\n", sample);
    for (int index = 0; index < count; index++)
        MPI_Comm_free(&comms[index]);
    MPI_Finalize();
    return 0;
}
