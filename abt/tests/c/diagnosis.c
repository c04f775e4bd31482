/* Dumps, counters and the watchdog, from C. */
#include "harness.h"

#include <roving.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static char text[1 << 16];
static ABT_mutex_memory locks[2] = {ABT_MUTEX_INITIALIZER, ABT_MUTEX_INITIALIZER};

static int capture_stderr(void)
{
    int log = memfd_create("stderr", 0);
    setenv("ROVING_STALL_TIMEOUT", "0.5", 1);
    dup2(log, 2);
    return log;
}

static bool has(int log, const char *words) { return pread(log, text, sizeof text - 1, 0) > 0 && strstr(text, words); }

static ABT_thread start(void (*body)(void *), void *arg)
{
    ABT_pool pool;
    ABT_thread thread;
    OK(ABT_self_get_last_pool(&pool));
    OK(ABT_thread_create(pool, body, arg, ABT_THREAD_ATTR_NULL, &thread));
    return thread;
}

static void take_both(void *name)
{
    int first = !strcmp(name, "west");
    roving_ult_set_name(name);
    OK(ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&locks[first])));
    OK(ABT_thread_yield());
    OK(ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&locks[!first])));
}

static void await_deadlock(void *log)
{
    while (!has(*(int *)log, "take_both at"))
        usleep(10000);
}

TEST(a_lock_cycle_is_in_the_stall_report_and_in_a_dump)
{
    int log = capture_stderr();
    roving_counters counters;
    OK(ABT_init(0, NULL));
    start(take_both, "east");
    start(take_both, "west");
    EQUAL(roving_offload(await_deadlock, &log), 0);
    CHECK(has(log, "stall: deadlock in a cycle of 2 ULTs") && has(log, "held by ULT \"west\""));

    FILE *dump = tmpfile();
    EQUAL(roving_dump(dump), 0);
    CHECK(has(fileno(dump), "ULT \"east\" on worker 0: waiting") && strstr(text, "take_both at"));
    EQUAL(roving_get_counters(&counters), 0);
    CHECK(counters.parks >= 2 && counters.switches >= 4 && counters.stack_bytes > 0);
    CHECK(roving_dump(NULL) != 0 && roving_get_counters(NULL) != 0);
}

TEST(idle_schedulers_and_a_lone_yielder_are_no_stall)
{
    int log = capture_stderr();
    ABT_xstream stream;
    OK(ABT_init(0, NULL));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &stream));
    usleep(1200000);
    for (int turn = 0; turn < 24; turn++) {
        usleep(50000);
        OK(ABT_thread_yield());
    }
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
    CHECK(!has(log, "stall"));
}
