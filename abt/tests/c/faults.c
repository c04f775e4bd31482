/* What the system can refuse. Each ends in an error code or a clean abort, never a hang. */

#include "rig.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <roving.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

static bool has_no_threads;

/* Takes the place of the C library's, since root is exempt from `ulimit -u`. */
int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*body)(void *), void *arg)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return has_no_threads ? EAGAIN : real(id, how, body, arg);
}

TEST(with_no_thread_to_be_had_each_call_says_so_and_recovers)
{
    ABT_xstream stream;
    roving_service *service;
    int count;
    start();
    has_no_threads = true;
    EQUAL(ABT_xstream_create(ABT_SCHED_NULL, &stream), ABT_ERR_SYS);
    EQUAL(roving_service_spawn("progress", do_nothing, NULL, &service), EAGAIN);
    EQUAL(roving_offload(do_nothing, NULL), EAGAIN);
    OK(ABT_xstream_get_num(&count));
    EQUAL(count, 1);

    has_no_threads = false;
    OK(ABT_xstream_create(ABT_SCHED_NULL, &stream));
    OK(ABT_xstream_free(&stream));
    OK(roving_offload(do_nothing, NULL));
    OK(ABT_finalize());
}

static ABT_pool own_pool;
static ABT_xstream other_stream;
static ABT_thread other_ult;

static void set_eventual(void *eventual) { OK(ABT_eventual_set(eventual, NULL, 0)); }

static void wait_for_a_new_ult(void)
{
    ABT_eventual eventual;
    OK(ABT_eventual_create(0, &eventual));
    if (ABT_thread_create(own_pool, set_eventual, eventual, ABT_THREAD_ATTR_NULL, NULL) == ABT_SUCCESS)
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
    own_pool = start();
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
