/* What a forked child gets from its parent's runtime: an error code or a clean abort, never a hang. */

#include "rig.h"

#include <signal.h>
#include <sys/wait.h>

static void create_in_forked_child(void)
{
    ABT_thread thread;
    EQUAL(ABT_thread_create(own_pool(), do_nothing, NULL, ABT_THREAD_ATTR_NULL, &thread), ABT_ERR_OTHER);
}

TEST(a_forked_child_cannot_create_a_unit_and_is_told_why)
{
    char text[1024];
    ABT_thread earlier = spawn_in(start(), do_nothing, NULL);
    OK(ABT_thread_free(&earlier));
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

TEST(a_forked_child_gets_an_error_or_aborts_with_the_cause)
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
