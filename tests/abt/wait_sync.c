/* The wait objects of roving.h, and the polling that completes them. */

#include "crowd.h"

#include <errno.h>
#include <roving.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

static roving_progress *engine;
static _Atomic(roving_wait_sync *) posted[CROWD];
static atomic_int pollers, counter;

static int complete_posted(UNUSED void *arg)
{
    int events = 0;
    EQUAL(++pollers, 1);
    for (int i = 0; i < CROWD; i++) {
        roving_wait_sync *sync = atomic_exchange(&posted[i], NULL);
        if (sync) {
            roving_wait_sync_complete(sync, 0);
            events++;
        }
    }
    pollers--;
    counter += events;
    return events;
}

static void post_and_wait(int member)
{
    for (int round = 0; round < 300; round++) {
        roving_wait_sync sync;
        roving_wait_sync_init(&sync, 1);
        posted[member] = &sync;
        EQUAL(roving_wait_sync_wait(&sync, engine), 0);
        roving_wait_sync_destroy(&sync);
    }
}

TEST(waiters_take_turns_to_poll)
{
    engine = roving_progress_create(complete_posted, NULL);
    run_crowd(post_and_wait);
    EQUAL(counter, CROWD * 300);
    roving_progress_free(engine);
}

static void wait_on(void *sync) { OK(roving_wait_sync_wait(sync, engine)); }

TEST(a_poller_on_a_stuck_stream_holds_up_no_other_however_many_there_are)
{
    ABT_xstream streams[130];
    roving_wait_sync held, sync;
    OK(ABT_init(0, NULL));
    engine = roving_progress_create(complete_posted, NULL);
    for (int i = 0; i < 130; i++)
        OK(ABT_xstream_create(ABT_SCHED_NULL, &streams[i]));
    roving_wait_sync_init(&held, 1);
    ABT_thread poller = start_ult(wait_on, &held);
    OK(ABT_thread_yield());
    /* The poller has the duty, and does not run again until the loop is over. */
    for (int i = 0; i < 130; i++) {
        ABT_thread waiter;
        roving_wait_sync_init(&sync, 1);
        posted[0] = &sync;
        OK(ABT_thread_create_on_xstream(streams[i], wait_on, &sync, ABT_THREAD_ATTR_NULL, &waiter));
        while (state_of(waiter) != ABT_THREAD_STATE_TERMINATED)
            sched_yield();
        OK(ABT_thread_free(&waiter));
        roving_wait_sync_destroy(&sync);
    }
    posted[0] = &held;
    OK(ABT_thread_free(&poller));
    EQUAL(counter, 131);
    roving_wait_sync_destroy(&held);
    roving_progress_free(engine);
    OK(ABT_finalize());
}

static void wait_for_failure(void *sync) { EQUAL(roving_wait_sync_wait(sync, NULL), 75); }

TEST(a_global_failure_wakes_the_waiters_of_every_stream)
{
    ABT_thread waiters[70];
    roving_wait_sync sync;
    OK(ABT_init(0, NULL));
    roving_wait_sync_init(&sync, 1);
    for (int i = 0; i < 70; i++) {
        ABT_pool pool = new_pool();
        new_stream(ABT_SCHED_BASIC, 1, &pool);
        waiters[i] = spawn_in(pool, wait_for_failure, &sync);
        await_state(waiters[i], ABT_THREAD_STATE_BLOCKED);
    }
    roving_wait_sync_fail_all(75);
    for (int i = 0; i < 70; i++)
        OK(ABT_thread_free(&waiters[i]));
    roving_wait_sync_detach(&sync);
    roving_wait_sync_destroy(&sync);
    OK(ABT_finalize());
}

static int yield_and_try_to_exit(void *unused)
{
    OK(ABT_thread_yield());
    EQUAL(ABT_self_exit(), ABT_ERR_INV_THREAD);
    return complete_posted(unused);
}

static void wait_and_yield(void *sync)
{
    EQUAL(roving_wait_sync_wait(sync, engine), 0);
    counter += 10;
    OK(ABT_thread_yield());
    abort();
}

static void poll_for_ever(UNUSED void *arg)
{
    for (;;) {
        roving_progress_poll(engine);
        OK(ABT_thread_yield());
    }
}

TEST(a_ult_does_not_end_inside_a_poll_that_others_need)
{
    roving_wait_sync sync;
    OK(ABT_init(0, NULL));
    engine = roving_progress_create(yield_and_try_to_exit, NULL);
    void (*bodies[])(void *) = {poll_for_ever, wait_and_yield};
    for (int i = 0; i < 2; i++) {
        roving_wait_sync_init(&sync, 1);
        ABT_thread poller = start_ult(bodies[i], &sync);
        OK(ABT_thread_yield());
        OK(ABT_thread_cancel(poller));
        posted[0] = &sync;
        OK(ABT_thread_free(&poller));
        EQUAL(counter, i == 0 ? 1 : 12);
        roving_wait_sync_destroy(&sync);
    }
    roving_progress_free(engine);
    OK(ABT_finalize());
}

static int join_and_yield_when_cancelled(void *pool)
{
    ABT_thread self, other = spawn_in(pool, yield_and_note, "joined, ");
    OK(ABT_thread_self(&self));
    OK(ABT_thread_cancel(self));
    OK(ABT_thread_free(&other));
    yield_and_note("polled");
    return 1;
}

static void poll_once(void *progress) { EQUAL(roving_progress_poll(progress), 1); }

TEST(a_join_in_a_poll_function_does_not_let_a_cancellation_in)
{
    ABT_pool pool = start();
    roving_progress *progress = roving_progress_create(join_and_yield_when_cancelled, pool);
    ABT_thread poller = spawn_in(pool, poll_once, progress);
    OK(ABT_thread_free(&poller));
    NOTED("joined, polled");
    roving_progress_free(progress);
    OK(ABT_finalize());
}

static void complete_late(void *sync)
{
    counter++;
    roving_wait_sync_complete(sync, 9);
}

TEST(the_first_error_ends_the_wait_and_destroy_waits_for_the_rest)
{
    roving_wait_sync sync;
    OK(ABT_init(0, NULL));
    roving_wait_sync_init(&sync, 3);
    roving_wait_sync_detach(&sync);
    roving_wait_sync_complete(&sync, 7);
    ABT_thread straggler = start_ult(complete_late, &sync);
    EQUAL(roving_wait_sync_wait(&sync, NULL), 7);
    EQUAL(counter, 0);
    roving_wait_sync_destroy(&sync);
    EQUAL(counter, 1);
    OK(ABT_thread_free(&straggler));
    OK(ABT_finalize());
}

TEST(a_wait_can_end_on_time_on_one_completion_or_on_a_global_failure)
{
    roving_wait_sync sync;
    int status = -1;
    engine = roving_progress_create(complete_posted, NULL);
    roving_wait_sync_init(&sync, 2);
    EQUAL(roving_wait_sync_wait_for(&sync, engine, 0.001, &status), ETIMEDOUT);
    EQUAL(status, -1);

    posted[0] = &sync;
    EQUAL(roving_wait_sync_wait_any(&sync, engine), 0);
    EQUAL(roving_progress_poll(engine), 0);
    roving_wait_sync_fail_all(75);
    OK(roving_wait_sync_wait_for(&sync, engine, 0, &status));
    EQUAL(status, 75);

    posted[0] = &sync;
    roving_wait_sync_drain(&sync, engine);
    EQUAL(counter, 2);
    roving_wait_sync_destroy(&sync);
    roving_progress_free(engine);
}

static void complete_with_none_owed(void)
{
    roving_wait_sync sync;
    roving_wait_sync_init(&sync, 0);
    roving_wait_sync_complete(&sync, 0);
}

TEST(one_completion_too_many_aborts)
{
    char text[1024];
    int status = run_in_child(complete_with_none_owed, text, sizeof text);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
