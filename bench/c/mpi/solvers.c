/* The workloads that reduce or compute. Each waiter has a communicator of its own. */

#include "bench.h"

static void reduce(int waiter, int first, int end)
{
    for (int round = first; round < end; round++) {
        uint64_t mine = payload(waiter, round) + rank, sum;
        MPI_Allreduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, comms[waiter]);
        CHECK(sum == 2 * payload(waiter, round) + 1);
    }
}

static void reduce_in_turn(int first, int end)
{
    for (int round = first; round < end; round++)
        for (int waiter = 0; waiter < options.waiters; waiter++)
            reduce(waiter, round, round + 1);
}

struct reduction {
    uint64_t mine, sum;
    MPI_Request request;
};

static void start_reduction(struct reduction *reduction, uint64_t mine, int waiter)
{
    reduction->mine = mine;
    MPI_Iallreduce(&reduction->mine, &reduction->sum, 1, MPI_UINT64_T, MPI_SUM, comms[waiter], &reduction->request);
}

static uint64_t finish_reduction(struct reduction *reduction)
{
    MPI_Wait(&reduction->request, MPI_STATUS_IGNORE);
    return reduction->sum;
}

static void reduce_pipelined(int first, int end)
{
    struct reduction *reductions = allocate(options.waiters, sizeof *reductions);
    for (int round = first; round <= end; round++) {
        for (int waiter = 0; waiter < options.waiters; waiter++) {
            if (round > first)
                CHECK(finish_reduction(&reductions[waiter]) == 2 * payload(waiter, round - 1) + 1);
            if (round < end)
                start_reduction(&reductions[waiter], payload(waiter, round) + rank, waiter);
        }
    }
    free(reductions);
}

static void (*by_hand)(int first, int end);

static double run_by_hand(int rounds)
{
    by_hand(0, 1);
    const double began = start_clock();
    by_hand(1, 1 + rounds);
    return MPI_Wtime() - began;
}

static double micros_per_waiter(void (*body)(int waiter, int first, int end))
{
    const double micros = options.how == THREADS ? micros_per_round_of_waiters(body) : micros_per_round(run_by_hand);
    return micros / options.waiters;
}

double allreduce(void)
{
    by_hand = options.how == BLOCKING ? reduce_in_turn : reduce_pipelined;
    return micros_per_waiter(reduce);
}

/* The blocks form a ring in which the ranks alternate, so every halo crosses. A cell becomes the sum of itself and its
 * four neighbours, modulo 2^64. Cells start as 2, 0, 2, 0, so after n steps they are 5^n + 1 and 5^n - 1 in turn, which
 * every reduction can be checked against. */
enum { ROW = 128 };
enum { ABOVE, BELOW };

static struct block {
    /* Each has a row of halo, the cells, and another row of halo. */
    uint64_t *now, *next;
    /* The mean of the cells. */
    uint64_t mean;
    MPI_Request halos[2], edges[2];
    struct reduction reduction;
} *blocks;

static uint64_t *halo(const struct block *block, int side)
{
    return block->now + (side == ABOVE ? 0 : ROW + options.cells);
}

static uint64_t *edge(const struct block *block, int side)
{
    return block->now + (side == ABOVE ? ROW : options.cells);
}

static int halo_tag(int index, int side)
{
    return 2 * index + side;
}

/* The tag of the halo that this edge becomes. */
static int edge_tag(int index, int side)
{
    const int ring = 2 * options.waiters;
    return halo_tag((2 * index + rank + (side == ABOVE ? ring - 1 : 1)) % ring / 2, !side);
}

/* Gives the sum of the new cells. */
static uint64_t step(struct block *block)
{
    uint64_t *restrict const now = block->now, *restrict const next = block->next, sum = 0;
    for (size_t cell = ROW, end = ROW + options.cells; cell < end; cell++)
        sum += next[cell] = now[cell - ROW] + now[cell - 1] + now[cell] + now[cell + 1] + now[cell + ROW];
    block->now = next;
    block->next = now;
    block->mean *= 5;
    return sum;
}

static void solve(int index, int first, int end)
{
    struct block *block = &blocks[index];
    for (int round = first; round < end; round++) {
        for (int side = ABOVE; side <= BELOW; side++)
            MPI_Sendrecv(edge(block, side), ROW, MPI_UINT64_T, peer, edge_tag(index, side), halo(block, !side), ROW,
                         MPI_UINT64_T, source(), halo_tag(index, !side), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        uint64_t mine = step(block), sum;
        MPI_Allreduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, comms[index]);
        CHECK(sum == 2 * block->mean * options.cells);
    }
}

/* A block is stepped as soon as its halos and its last sum are in, and sends its edges while they are in the cache. */
static void solve_pipelined(int first, int end)
{
    for (int round = first; round <= end; round++) {
        for (int index = 0; index < options.waiters; index++) {
            struct block *block = &blocks[index];
            if (round > first + 1)
                CHECK(finish_reduction(&block->reduction) == 2 * block->mean * options.cells);
            if (round > first) {
                MPI_Waitall(2, block->halos, MPI_STATUSES_IGNORE);
                MPI_Waitall(2, block->edges, MPI_STATUSES_IGNORE);
                start_reduction(&block->reduction, step(block), index);
            }
            for (int side = ABOVE; round < end && side <= BELOW; side++) {
                MPI_Irecv(halo(block, side), ROW, MPI_UINT64_T, source(), halo_tag(index, side), MPI_COMM_WORLD,
                          &block->halos[side]);
                MPI_Isend(edge(block, side), ROW, MPI_UINT64_T, peer, edge_tag(index, side), MPI_COMM_WORLD,
                          &block->edges[side]);
            }
        }
    }
    for (struct block *block = blocks; block < blocks + options.waiters; block++)
        CHECK(finish_reduction(&block->reduction) == 2 * block->mean * options.cells);
}

double stencil(void)
{
    CHECK(options.cells % 2 == 0);
    blocks = allocate(options.waiters, sizeof *blocks);
    for (struct block *block = blocks; block < blocks + options.waiters; block++) {
        block->now = allocate(options.cells + 2 * ROW, sizeof(uint64_t));
        block->next = allocate(options.cells + 2 * ROW, sizeof(uint64_t));
        block->mean = 1;
        for (int cell = 0; cell < options.cells; cell += 2)
            block->now[ROW + cell] = 2;
    }
    by_hand = solve_pipelined;
    const double figure = micros_per_waiter(solve);
    for (struct block *block = blocks; block < blocks + options.waiters; block++) {
        for (int cell = 0; cell < options.cells; cell++)
            CHECK(block->now[ROW + cell] == block->mean + 1 - cell % 2 * 2);
        free(block->now);
        free(block->next);
    }
    free(blocks);
    return figure;
}

static void multiply(int waiter, int first, int end)
{
    (void)waiter;
    volatile uint64_t product = 1;
    for (int round = first; round < end; round++) {
        for (int left = options.work; left > 0; left--)
            product *= 5;
        yield();
    }
    CHECK(product == power(5, (uint64_t)(end - first) * options.work));
}

double compute(void)
{
    return micros_per_round_of_waiters(multiply) / options.waiters;
}
