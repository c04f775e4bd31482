/* What the interposer adds to a call. That is less than two processes differ by, so short blocks of interposed and stock
 * calls take turns in one process, and the figure is the median of their ratios. */

#include "../../../tests/pmpi/stock.h"
#include "bench.h"

enum { BLOCKS = 401, CALLS = 500 };

static bool is_stock;
static void (*make_calls)(void);
static double ratio;

#define CALL(name, ...) (is_stock ? STOCK(name)(__VA_ARGS__) : MPI_##name(__VA_ARGS__))

static void play(void)
{
    int64_t ball = 0;
    for (int turn = 0; turn < CALLS; turn++) {
        if (turn % 2 == rank) {
            ball++;
            CALL(Send, &ball, 1, MPI_INT64_T, peer, 0, comms[0]);
        } else {
            CALL(Recv, &ball, 1, MPI_INT64_T, peer, 0, comms[0], MPI_STATUS_IGNORE);
        }
    }
    CHECK(ball == CALLS);
}

static void reduce(void)
{
    for (int64_t turn = 0, sum; turn < CALLS; turn++) {
        CALL(Allreduce, &turn, &sum, 1, MPI_INT64_T, MPI_SUM, comms[0]);
        CHECK(sum == 2 * turn);
    }
}

static void compare(int thread)
{
    (void)thread;
    const int blocks = options.rounds ? options.rounds : BLOCKS;
    double *ratios = allocate(blocks, sizeof *ratios), seconds[2];
    for (int block = 0; block < blocks; block++) {
        for (int turn = 0; turn < 2; turn++) {
            is_stock = (block + turn) % 2;
            const double began = start_clock();
            make_calls();
            seconds[is_stock] = MPI_Wtime() - began;
        }
        ratios[block] = seconds[false] / seconds[true];
    }
    ratio = median(ratios, blocks);
    free(ratios);
}

static double added_to(void (*calls)(void))
{
    make_calls = calls;
    if (has_ults)
        join(spawn(1, compare));
    else
        compare(0);
    return ratio;
}

double added_pingpong(void)
{
    return added_to(play);
}

double added_allreduce(void)
{
    return added_to(reduce);
}
