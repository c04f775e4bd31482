/* The C half of `make sanitize`: a workload that a tool must find clean, and the faults that it must catch in it.
 *
 * Usage: sanitized [use-after-free|use-after-return|overrun|leak] */

#include <abt.h>
#include <stdlib.h>
#include <string.h>

enum { ULTS = 16, ROUNDS = 10, STACK_SIZE = 128 << 10 };

static ABT_mutex_memory lock = ABT_MUTEX_INITIALIZER;
static int total;

/* Its frames never return, so whatever a tool has noted about them stays on a stack that will be used again. */
static void count_and_exit(void *depth)
{
    char frame[100];
    memset(frame, 1, sizeof frame);
    if (depth)
        count_and_exit((char *)depth - 1);
    ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock));
    ABT_thread_yield();
    total += frame[total % sizeof frame];
    ABT_mutex_unlock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock));
    ABT_self_exit();
}

/* Every other ULT runs on a stack that the program lends it, and then uses as plain memory. */
static void run_round(ABT_pool pool, int round)
{
    ABT_thread threads[ULTS];
    ABT_thread_attr attr;
    char *stacks = malloc(ULTS * STACK_SIZE);
    ABT_thread_attr_create(&attr);
    for (int i = 0; i < ULTS; i++) {
        ABT_thread_attr_set_stack(attr, i % 2 ? stacks + i * STACK_SIZE : NULL, STACK_SIZE);
        ABT_thread_create(pool, count_and_exit, (void *)(size_t)((i + round) % 7), attr, &threads[i]);
    }
    ABT_thread_free_many(ULTS, threads);
    ABT_thread_attr_free(&attr);
    explicit_bzero(stacks, ULTS * STACK_SIZE);
    free(stacks);
}

/* Hides the faults from the compiler. */
static char *volatile address;

static void planted_read(void)
{
    ABT_thread_yield();
    address = (char *)(size_t)*address;
}

static void planted_leak(void)
{
    for (int i = 0; i < 10; i++)
        address = malloc(64);
}

static void point_at(char *place)
{
    address = place;
}

static void point_at_local(void)
{
    char local[64] = {0};
    point_at(local);
}

static void commit(void *fault)
{
    char local[64] = {0};
    if (strcmp(fault, "leak") == 0) {
        planted_leak();
        return;
    }
    if (strcmp(fault, "use-after-free") == 0) {
        address = calloc(1, 64);
        free(address);
    } else if (strcmp(fault, "use-after-return") == 0) {
        point_at_local();
    } else if (strcmp(fault, "overrun") == 0) {
        point_at(local + sizeof local);
    }
    planted_read();
}

int main(int argc, char **argv)
{
    ABT_pool pool;
    ABT_xstream streams[2];
    ABT_init(0, NULL);
    ABT_pool_create_basic(ABT_POOL_FIFO, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pool);
    for (int i = 0; i < 2; i++)
        ABT_xstream_create_basic(ABT_SCHED_BASIC, 1, &pool, ABT_SCHED_CONFIG_NULL, &streams[i]);
    for (int round = 0; round < ROUNDS; round++)
        run_round(pool, round);
    if (argc > 1)
        ABT_thread_create(pool, commit, argv[1], ABT_THREAD_ATTR_NULL, NULL);
    for (int i = 0; i < 2; i++)
        ABT_xstream_free(&streams[i]);
    /* Like Open MPI, it ends without ABT_finalize. The C tests cover ending with it. */
    return total != ULTS * ROUNDS;
}
