/* A forked child goes on if its parent had one stream. Otherwise it gets an error code or a clean abort, never a hang. */

#include "rig.h"

#include <roving.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static ABT_thread inherited;
static atomic_int count;

static void sleep_and_count(UNUSED void *arg)
{
    OK(roving_sleep(1e-3));
    count++;
}

static void serve(void)
{
    int before = count;
    ABT_pool pools[] = {own_pool(), new_pool()};
    ABT_thread threads[400];
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 2, pools);
    for (int i = 0; i < 400; i++)
        threads[i] = spawn_in(pools[i % 2], sleep_and_count, NULL);
    OK(ABT_thread_free_many(400, threads));
    EQUAL(count - before, 400);
    OK(ABT_xstream_free(&stream));
}

static void serve_and_restart(void)
{
    OK(ABT_thread_resume(inherited));
    OK(ABT_thread_free(&inherited));
    serve();
    OK(ABT_finalize());
    start();
    serve();
    OK(ABT_finalize());
}

static void keep_sleeping(void *flag)
{
    while (!*(atomic_int *)flag)
        OK(roving_sleep(1e-4));
}

static atomic_int has_to_stop;
static ABT_thread sleeper;

static void stop_sleeper_and_serve(void)
{
    has_to_stop = 1;
    OK(ABT_thread_free(&sleeper));
    serve_and_restart();
}

TEST(the_child_of_a_runtime_with_one_stream_goes_on_with_its_ults)
{
    char text[4096];
    start();
    serve();
    inherited = start_ult(suspend_once, NULL);
    /* Its timers keep a service thread at work while the process forks. */
    sleeper = start_ult(keep_sleeping, &has_to_stop);
    for (int i = 0; i < 10; i++) {
        OK(roving_sleep(1e-3));
        int status = run_in_child(stop_sleeper_and_serve, text, sizeof text);
        fputs(text, stderr);
        EQUAL(status, 0);
    }
    stop_sleeper_and_serve();
}

static void wait_until_reported(void)
{
    /* Standard error is a file here. */
    while (lseek(STDERR_FILENO, 0, SEEK_END) == 0)
        usleep(1000);
}

static void hog_the_stream(void)
{
    start_ult(do_nothing, NULL);
    wait_until_reported();
}

TEST(such_a_child_has_a_watchdog_of_its_own)
{
    char text[4096];
    OK(setenv("ROVING_STALL_TIMEOUT", "100ms", 1));
    start();
    EQUAL(run_in_child(hog_the_stream, text, sizeof text), 0);
    CHECK(strstr(text, "stall: "));
    OK(ABT_finalize());
}

static void create_in_forked_child(void)
{
    ABT_thread thread;
    EQUAL(ABT_thread_create(own_pool(), do_nothing, NULL, ABT_THREAD_ATTR_NULL, &thread), ABT_ERR_OTHER);
}

TEST(the_child_of_one_with_more_streams_cannot_create_a_unit_and_is_told_why)
{
    char text[1024];
    start();
    ABT_pool pool = new_pool();
    new_stream(ABT_SCHED_BASIC, 1, &pool);
    EQUAL(run_in_child(create_in_forked_child, text, sizeof text), 0);
    CHECK(strstr(text, "forked child"));
    OK(ABT_finalize());
}

static ABT_pool primary_pool;
static ABT_xstream other_stream;
static ABT_thread other_ult;

static void set_eventual(void *eventual) { OK(ABT_eventual_set(eventual, NULL, 0)); }

static void wait_for_a_new_ult(void)
{
    ABT_eventual eventual;
    OK(ABT_eventual_create(0, &eventual));
    if (ABT_thread_create(primary_pool, set_eventual, eventual, ABT_THREAD_ATTR_NULL, NULL) == ABT_SUCCESS)
        CHECK(ABT_eventual_wait(eventual, NULL) != ABT_SUCCESS);
}

static void create_a_stream(void)
{
    CHECK(ABT_xstream_create(ABT_SCHED_NULL, &other_stream) != ABT_SUCCESS);
}

static void join_a_ult(void) { CHECK(ABT_thread_join(other_ult) != ABT_SUCCESS); }
static void join_a_stream(void) { CHECK(ABT_xstream_join(other_stream) != ABT_SUCCESS); }
static void finalize(void) { CHECK(ABT_finalize() != ABT_SUCCESS); }

TEST(that_child_gets_an_error_or_aborts_with_the_cause)
{
    void (*const calls[])(void) = {wait_for_a_new_ult, create_a_stream, join_a_ult, join_a_stream, finalize};
    primary_pool = start();
    ABT_pool pool = new_pool();
    other_stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    other_ult = spawn_in(pool, suspend_once, NULL);
    await_state(other_ult, ABT_THREAD_STATE_BLOCKED);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        char text[4096];
        int status = run_in_child(calls[i], text, sizeof text);
        bool has_aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && strstr(text, "forked child");
        bool is_clean = status == 0 || has_aborted;
        if (!is_clean)
            fprintf(stderr, "call %zu ended with status %d:\n%s", i, status, text);
        CHECK(is_clean);
    }
    OK(ABT_thread_resume(other_ult));
    OK(ABT_thread_free(&other_ult));
    OK(ABT_xstream_free(&other_stream));
    OK(ABT_finalize());
}
