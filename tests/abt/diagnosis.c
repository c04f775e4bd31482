/* Dumps, counters, traces and the watchdog, from C. */

#include "rig.h"

#include <roving.h>
#include <signal.h>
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

static void take_both(void *name)
{
    int first = !strcmp(name, "west");
    roving_ult_set_name(name);
    OK(ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&locks[first])));
    OK(ABT_thread_yield());
    OK(ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&locks[!first])));
}

static void await_words(int log, const char *words)
{
    while (!has(log, words))
        usleep(10000);
}

static void await_deadlock(void *log) { await_words(*(int *)log, "take_both at"); }

TEST(a_lock_cycle_is_in_the_stall_report_and_in_a_dump)
{
    int log = capture_stderr();
    roving_counters counters = {.reserved[11] = 1};
    OK(ABT_init(0, NULL));
    start_ult(take_both, "east");
    start_ult(take_both, "west");
    EQUAL(roving_offload(await_deadlock, &log), 0);
    CHECK(has(log, "stall: deadlock in a cycle of 2 ULTs") && has(log, "held by ULT \"west\""));

    FILE *dump = tmpfile();
    EQUAL(roving_dump(dump), 0);
    CHECK(has(fileno(dump), "ULT \"east\" on worker 0: waiting") && strstr(text, "take_both at"));
    EQUAL(roving_get_counters(&counters), 0);
    CHECK(counters.parks >= 2 && counters.switches >= 4 && counters.stack_bytes > 0 && counters.reserved[11] == 0);
    CHECK(roving_dump(NULL) != 0 && roving_get_counters(NULL) != 0);
}

static void spin_until_set(void *flag)
{
    roving_ult_set_name("spinner");
    while (!*(atomic_bool *)flag)
        ;
}

static void read_a_byte(void *pipe_end)
{
    char byte;
    roving_ult_set_name("reader");
    EQUAL(read(*(int *)pipe_end, &byte, 1), 1);
}

TEST(a_spinner_and_a_ult_in_a_system_call_are_named)
{
    int log = capture_stderr(), ends[2];
    atomic_bool stop = false;
    ABT_xstream streams[2];
    OK(pipe(ends));
    OK(ABT_init(0, NULL));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &streams[0]));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &streams[1]));
    OK(ABT_thread_create_on_xstream(streams[0], spin_until_set, &stop, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_thread_create_on_xstream(streams[1], read_a_byte, &ends[0], ABT_THREAD_ATTR_NULL, NULL));
    await_words(log, "stall: ULT \"spinner\" has hogged worker 1");
    await_words(log, "stall: ULT \"reader\" has blocked worker 2");
    await_words(log, "spin_until_set at");
    await_words(log, "read_a_byte at");
    stop = true;
    EQUAL(write(ends[1], "x", 1), 1);
    OK(ABT_xstream_free(&streams[0]));
    OK(ABT_xstream_free(&streams[1]));
    OK(ABT_finalize());
}

static void wait_for_the_eventual(void *eventual)
{
    roving_ult_set_name("patient");
    OK(ABT_eventual_wait(eventual, NULL));
}

TEST(the_signal_prints_a_dump_and_writes_the_trace)
{
    int log = capture_stderr(), trace = memfd_create("trace", 0);
    char path[32];
    ABT_eventual eventual;
    snprintf(path, sizeof path, "/proc/self/fd/%d", trace);
    setenv("ROVING_TRACE", path, 1);
    setenv("ROVING_DUMP_SIGNAL", "USR2", 1);
    unsetenv("ROVING_STALL_TIMEOUT");
    OK(ABT_init(0, NULL));
    OK(ABT_eventual_create(0, &eventual));
    start_ult(wait_for_the_eventual, eventual);
    OK(ABT_thread_yield());
    raise(SIGUSR2);
    await_words(log, "wait_for_the_eventual at");
    CHECK(has(log, "ULT \"patient\" on worker 0: waiting"));
    CHECK(has(trace, "\"cat\":\"ult\",\"name\":\"patient\"") && has(trace, "\"ult\":\"patient\",\"ended\":false"));
}

/* With pointer authentication, each of these signs its return address. What follows a call keeps it from being a jump. */
__attribute__((noinline)) static void inner_frame(ABT_eventual eventual) { OK(ABT_eventual_wait(eventual, NULL)); }

__attribute__((noinline)) static void middle_frame(ABT_eventual eventual)
{
    inner_frame(eventual);
    OK(ABT_thread_yield());
}

static void outer_frame(void *eventual)
{
    middle_frame(eventual);
    OK(ABT_thread_yield());
}

TEST(a_backtrace_goes_through_every_frame_of_the_program)
{
    FILE *dump = tmpfile();
    ABT_eventual eventual;
    OK(ABT_init(0, NULL));
    OK(ABT_eventual_create(0, &eventual));
    start_ult(outer_frame, eventual);
    OK(ABT_thread_yield());
    EQUAL(roving_dump(dump), 0);
    CHECK(has(fileno(dump), "inner_frame at") && strstr(text, "middle_frame at") && strstr(text, "outer_frame at"));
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
