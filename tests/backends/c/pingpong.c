/* Usage: pingpong ACTIVE BLOCKED ROUNDS
 * Prints microseconds per 8-byte message. On one stream, each active ULT plays with its twin on the other rank, while
 * the blocked ones sit in a receive on another communicator. */

#include <abt.h>
#include <mpi.h>
#include <stdlib.h>

static int rank, rounds, blocked_so_far;
static MPI_Comm aside;
static ABT_pool pool;

static void play(void *id)
{
    int tag = (intptr_t)id, peer = 1 - rank;
    int64_t ball = tag;
    for (int turn = 0; turn < 2 * rounds; turn++) {
        if (turn % 2 == rank) {
            ball++;
            MPI_Send(&ball, 1, MPI_INT64_T, peer, tag, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&ball, 1, MPI_INT64_T, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    if (ball != tag + 2 * rounds)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void block(void *id)
{
    blocked_so_far++;
    MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, (intptr_t)id, aside, MPI_STATUS_IGNORE);
}

static ABT_thread *start(void (*body)(void *), int count)
{
    ABT_thread *ults = calloc(count + 1, sizeof *ults);
    for (intptr_t id = 0; id < count; id++)
        if (ABT_thread_create(pool, body, (void *)id, ABT_THREAD_ATTR_NULL, &ults[id]) != ABT_SUCCESS)
            MPI_Abort(MPI_COMM_WORLD, 1);
    return ults;
}

static void finish(ABT_thread *ults, int count)
{
    for (int id = 0; id < count; id++)
        ABT_thread_free(&ults[id]);
    free(ults);
}

static double seconds_for(int active, int round_count)
{
    rounds = round_count;
    double before = MPI_Wtime();
    finish(start(play, active), active);
    return MPI_Wtime() - before;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: %s ACTIVE BLOCKED ROUNDS\n", argv[0]);
        return 2;
    }
    int active = atoi(argv[1]), blocked = atoi(argv[2]), round_count = atoi(argv[3]), provided;
    ABT_init(0, NULL);
    ABT_self_get_last_pool(&pool);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &aside);

    ABT_thread *bystanders = start(block, blocked);
    while (blocked_so_far < blocked)
        ABT_thread_yield();
    seconds_for(active, 1 + round_count / 10);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = seconds_for(active, round_count);

    for (int id = 0; id < blocked; id++)
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, id, aside);
    finish(bystanders, blocked);
    if (rank == 0)
        printf("%.4f\n", seconds * 1e6 / (2.0 * round_count * active));
    MPI_Comm_free(&aside);
    MPI_Finalize();
    return 0;
}
