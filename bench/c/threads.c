/* The thread rows in C. One binary runs on any libabt.so.1: `threads WORKLOAD STREAMS [COUNT]` prints one sample. */

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "sample.h"

/* The sizes of bench/src/bin/threads/workload.rs. */
enum { CONTENDERS = 64, MIXED_CONTENDERS = 32, FIB = 20, FIB_RESULT = 6765, FIB_SPAWNS = 10945, MAX_STREAMS = 64 };
enum { LEAVES = 1000000, SKYNET_SPAWNS = 1111110, BURST = 1000, BURSTS = 7 };

static int streams;
static ABT_pool pools[MAX_STREAMS];
static ABT_mutex mutex;
static ABT_cond cond;

/* Runs `count` ULTs, dealt round the streams, and gives each its number. */
static void run_ults(long count, void (*body)(void *), void (*meanwhile)(long count))
{
    ABT_thread *threads = malloc(count * sizeof *threads);
    CHECK(threads);
    for (long i = 0; i < count; i++)
        OK(ABT_thread_create(pools[i % streams], body, (void *)i, NONE, &threads[i]));
    if (meanwhile)
        meanwhile(count);
    for (long i = 0; i < count; i++)
        OK(ABT_thread_free(&threads[i]));
    free(threads);
}

static void keep_yielding(UNUSED void *arg)
{
    for (long i = 0; i < rounds; i++) {
        counter++;
        ABT_thread_yield();
    }
}

static void yield(void) { run_ults(2, keep_yielding, NULL); }

static void count_one(UNUSED void *arg) { counter++; }

static void spawn_and_join(void)
{
    for (long i = 0; i < rounds; i++) {
        ABT_thread thread;
        OK(ABT_thread_create(pools[0], count_one, NULL, NONE, &thread));
        OK(ABT_thread_free(&thread));
    }
}

static inline void add(long times, int yields)
{
    for (long i = 0; i < times; i++) {
        ABT_mutex_lock(mutex);
        counter++;
        if (yields)
            ABT_thread_yield();
        ABT_mutex_unlock(mutex);
    }
}

static void add_rounds(UNUSED void *arg) { add(rounds, 0); }
static void add_yielding(UNUSED void *arg) { add(rounds, 1); }
static void *add_as_many(UNUSED void *arg) { return add(MIXED_CONTENDERS * rounds, 0), NULL; }

static void uncontended(void) { add(rounds, 0); }
static void contended(void) { run_ults(CONTENDERS, add_rounds, NULL); }
static void holder_yields(void) { run_ults(CONTENDERS, add_yielding, NULL); }

static void beside_os_thread(void *(*thread_body)(void *), long ults, void (*ult_body)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, thread_body, NULL) == 0);
    run_ults(ults, ult_body, NULL);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void mixed(void) { beside_os_thread(add_as_many, MIXED_CONTENDERS, add_rounds); }

static void take_turns(void *seat)
{
    for (long i = 0; i < rounds; i++) {
        ABT_mutex_lock(mutex);
        while (counter % 2 != (long)seat)
            ABT_cond_wait(cond, mutex);
        counter++;
        ABT_cond_signal(cond);
        ABT_mutex_unlock(mutex);
    }
}

static void *take_second_turns(UNUSED void *arg) { return take_turns((void *)1), NULL; }
static void round_trip(void) { run_ults(2, take_turns, NULL); }
static void round_trip_with_thread(void) { beside_os_thread(take_second_turns, 1, take_turns); }

static ABT_pool own_pool(void)
{
    int rank = 0;
    if (streams > 1)
        ABT_self_get_xstream_rank(&rank);
    return pools[rank];
}

/* Replaces the number that `n` points to with that Fibonacci number, spawning one branch and computing the other. */
static void fib(void *n)
{
    long *result = n, spawned = *result - 1, computed = *result - 2;
    if (computed < 0)
        return;
    ABT_thread thread;
    OK(ABT_thread_create(own_pool(), fib, &spawned, NONE, &thread));
    fib(&computed);
    OK(ABT_thread_free(&thread));
    *result = spawned + computed;
}

static void fib_rounds(UNUSED void *arg)
{
    for (long i = 0; i < rounds; i++) {
        long n = FIB;
        fib(&n);
        CHECK(n == FIB_RESULT);
        counter += FIB_SPAWNS;
    }
}

static void fork_join(void) { run_ults(1, fib_rounds, NULL); }

struct subtree {
    long first, leaves, sum;
};

static void sum_subtree(void *argument)
{
    struct subtree *tree = argument, parts[10];
    ABT_thread threads[10];
    tree->sum = tree->leaves == 1 ? tree->first : 0;
    if (tree->leaves == 1)
        return;
    for (int i = 0; i < 10; i++) {
        parts[i] = (struct subtree){tree->first + i * (tree->leaves / 10), tree->leaves / 10, 0};
        OK(ABT_thread_create(own_pool(), sum_subtree, &parts[i], NONE, &threads[i]));
    }
    /* A work-stealing pool runs the newest first. */
    for (int i = 10; i-- > 0;) {
        OK(ABT_thread_free(&threads[i]));
        tree->sum += parts[i].sum;
    }
}

static void skynet_rounds(UNUSED void *arg)
{
    for (long i = 0; i < rounds; i++) {
        struct subtree tree = {0, LEAVES, 0};
        sum_subtree(&tree);
        CHECK(tree.sum == (long)LEAVES * (LEAVES - 1) / 2);
        counter += SKYNET_SPAWNS;
    }
}

static void skynet(void) { run_ults(1, skynet_rounds, NULL); }

static void work(double time)
{
    for (double end = seconds(CLOCK_MONOTONIC) + time; seconds(CLOCK_MONOTONIC) < end;)
        continue;
}

static char has_worked[BURST];

static void work_briefly(void *number)
{
    work(1e-6);
    has_worked[(long)number] = 1;
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static double median_burst_micros(void)
{
    double times[BURSTS];
    for (int i = 0; i < BURSTS; i++) {
        memset(has_worked, 0, BURST);
        work(0.1);
        double start = seconds(CLOCK_MONOTONIC);
        run_ults(BURST, work_briefly, NULL);
        times[i] = (seconds(CLOCK_MONOTONIC) - start) * 1e6;
        CHECK(!memchr(has_worked, 0, BURST));
    }
    qsort(times, BURSTS, sizeof *times, ascending);
    return times[BURSTS / 2];
}

static long parked, resident_when_parked;

static long resident_bytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*s %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void park(UNUSED void *arg)
{
    ABT_mutex_lock(mutex);
    parked++;
    while (counter == 0)
        ABT_cond_wait(cond, mutex);
    ABT_mutex_unlock(mutex);
}

static void look_and_release(long count)
{
    while (parked < count)
        ABT_thread_yield();
    resident_when_parked = resident_bytes();
    ABT_mutex_lock(mutex);
    counter = 1;
    ABT_cond_broadcast(cond);
    ABT_mutex_unlock(mutex);
}

static double idle_percent(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += 300000000;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    ABT_mutex_lock(mutex);
    CHECK(ABT_cond_timedwait(cond, mutex, &until) == ABT_ERR_COND_TIMEDOUT);
    return 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start);
}

/* Streams with the default scheduler, or with work stealing, which is how Argobots means fork-join to be run. */
static void start_streams(int steal)
{
    for (int i = 0; steal && i < streams; i++)
        OK(ABT_pool_create_basic(ABT_POOL_RANDWS, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pools[i]));
    for (int i = 0; i < streams; i++) {
        ABT_xstream stream;
        ABT_pool order[MAX_STREAMS];
        for (int j = 0; j < streams; j++)
            order[j] = pools[(i + j) % streams];
        if (i == 0)
            OK(ABT_xstream_self(&stream));
        if (i == 0 && steal)
            OK(ABT_xstream_set_main_sched_basic(stream, ABT_SCHED_RANDWS, streams, order));
        if (i > 0)
            OK(steal ? ABT_xstream_create_basic(ABT_SCHED_RANDWS, streams, order, NONE, &stream)
                     : ABT_xstream_create(NONE, &stream));
        OK(ABT_xstream_get_main_pools(stream, 1, &pools[i]));
    }
}

static double measure(const char *name, long count)
{
    static const struct {
        const char *name;
        void (*run)(void);
        long operations, per_sample;
    } workloads[] = {
        {"yield", yield, 2, 1},
        {"spawn-join", spawn_and_join, 1, 1},
        {"uncontended", uncontended, 1, 1},
        {"contended", contended, CONTENDERS, 1},
        {"holder-yields", holder_yields, CONTENDERS, 1},
        {"mixed", mixed, 2 * MIXED_CONTENDERS, 1},
        {"round-trip", round_trip, 2, 2},
        {"round-trip-with-thread", round_trip_with_thread, 2, 2},
        {"fork-join", fork_join, FIB_SPAWNS, 1},
        {"skynet", skynet, SKYNET_SPAWNS, 1},
    };
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (strcmp(name, workloads[i].name) == 0)
            return workloads[i].per_sample * timed(workloads[i].operations, workloads[i].run);
    if (strcmp(name, "idle") == 0)
        return idle_percent();
    if (strcmp(name, "burst") == 0)
        return median_burst_micros();

    int wants_bytes = strcmp(name, "parked-bytes") == 0;
    CHECK(count > 0 && (wants_bytes || strcmp(name, "parked-cost") == 0));
    long resident = resident_bytes();
    double start = seconds(CLOCK_MONOTONIC);
    run_ults(count, park, look_and_release);
    return (wants_bytes ? resident_when_parked - resident : (seconds(CLOCK_MONOTONIC) - start) * 1e9) / count;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    streams = atoi(argv[2]);
    CHECK(streams >= 1 && streams <= MAX_STREAMS);
    OK(ABT_init(0, NULL));
    start_streams(strcmp(argv[1], "fork-join") == 0 || strcmp(argv[1], "skynet") == 0);
    OK(ABT_mutex_create(&mutex));
    OK(ABT_cond_create(&cond));
    printf("%f\n", measure(argv[1], argc > 3 ? atol(argv[3]) : 0));
    /* Argobots may have moved this ULT to another stream, where it could not finalize. */
    fflush(stdout);
    _exit(0);
}
