/* The rows that wear out a cache of stacks: `stacks WORKLOAD COUNT` prints one sample, on one stream. */

#include <string.h>

#include "sample.h"

enum { SIZES = 20 };

static long count, parked;
static ABT_pool pool;
static ABT_mutex mutex;
static ABT_cond cond;
static ABT_thread *threads;
/* The ULTs of a wave take these in turn. */
static ABT_thread_attr attributes[SIZES];
static int kinds = 1;

static void create_all(void (*body)(void *))
{
    for (long i = 0; i < count; i++)
        OK(ABT_thread_create(pool, body, NULL, attributes[i % kinds], &threads[i]));
}

static void free_all(void)
{
    for (long i = 0; i < count; i++)
        OK(ABT_thread_free(&threads[i]));
}

static void yield_once(UNUSED void *arg)
{
    ABT_thread_yield();
    counter++;
}

static void yielding_waves(void)
{
    for (long i = 0; i < rounds; i++) {
        create_all(yield_once);
        free_all();
    }
}

static void park(UNUSED void *arg)
{
    ABT_mutex_lock(mutex);
    parked++;
    while (parked)
        ABT_cond_wait(cond, mutex);
    counter++;
    ABT_mutex_unlock(mutex);
}

static void park_all(void)
{
    create_all(park);
    while (parked < count)
        ABT_thread_yield();
}

static void release_all(void)
{
    ABT_mutex_lock(mutex);
    parked = 0;
    ABT_cond_broadcast(cond);
    ABT_mutex_unlock(mutex);
    free_all();
}

static void blocking_waves(void)
{
    for (long i = 0; i < rounds; i++) {
        park_all();
        release_all();
    }
}

/* From the broadcast until every ULT has ended and been freed. */
static double broadcast(void)
{
    park_all();
    double start = seconds(CLOCK_MONOTONIC);
    release_all();
    CHECK(counter == count);
    return (seconds(CLOCK_MONOTONIC) - start) * 1e9 / count;
}

/* Waves that follow one another. The first pays for touching the stacks, and is left out. */
static double repeated(void (*waves)(void))
{
    rounds = 1;
    waves();
    return timed(count, waves);
}

static void use_sizes(int number, size_t step)
{
    kinds = number;
    for (int i = 0; i < kinds; i++) {
        OK(ABT_thread_attr_create(&attributes[i]));
        OK(ABT_thread_attr_set_stacksize(attributes[i], (i + 1) * step));
    }
}

static double measure(const char *name)
{
    if (strcmp(name, "broadcast") == 0)
        return broadcast();
    if (strcmp(name, "large") == 0) {
        use_sizes(1, 2 << 20);
        return repeated(blocking_waves);
    }
    if (strcmp(name, "sizes") == 0)
        use_sizes(SIZES, 20 << 10);
    else
        CHECK(strcmp(name, "waves") == 0);
    return repeated(yielding_waves);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 && (count = atol(argv[2])) > 0);
    CHECK((threads = malloc(count * sizeof *threads)));
    OK(ABT_init(0, NULL));
    OK(ABT_self_get_last_pool(&pool));
    OK(ABT_mutex_create(&mutex));
    OK(ABT_cond_create(&cond));
    printf("%f\n", measure(argv[1]));
}
