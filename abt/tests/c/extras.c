/* The functions of roving.h. */

#include "crowd.h"

#include <errno.h>
#include <poll.h>
#include <roving.h>
#include <sys/wait.h>
#include <unistd.h>

static roving_progress *engine;
static _Atomic(roving_wait_sync *) posted[CROWD];
static atomic_int pollers, counter;

static int complete_posted(void *unused)
{
    (void)unused;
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

static void poll_for_ever(void *unused)
{
    (void)unused;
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

TEST(one_completion_too_many_aborts)
{
    int status;
    if (fork() == 0) {
        roving_wait_sync sync;
        close(STDERR_FILENO);
        roving_wait_sync_init(&sync, 0);
        roving_wait_sync_complete(&sync, 0);
        _exit(0);
    }
    wait(&status);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static int ends[2];

static void read_pipe(void *unused)
{
    (void)unused;
    char byte;
    EQUAL(read(ends[0], &byte, 1), 1);
    counter += !roving_is_thread_main();
}

static void write_pipe(void *unused)
{
    (void)unused;
    EQUAL(write(ends[1], "x", 1), 1);
}

/* Each of these ends only if the writer, which is queued on the only stream, gets to run meanwhile. */
TEST(blocking_helpers_let_other_ults_run)
{
    roving_service *reader;
    OK(ABT_init(0, NULL));
    OK(pipe(ends));

    ABT_thread writer = start_ult(write_pipe, NULL);
    OK(roving_service_spawn("reader", read_pipe, NULL, &reader));
    OK(roving_service_join(reader));
    OK(ABT_thread_free(&writer));

    writer = start_ult(write_pipe, NULL);
    OK(roving_offload(read_pipe, NULL));
    OK(ABT_thread_free(&writer));
    EQUAL(counter, 2);

    EQUAL(roving_fd_wait(ends[0], POLLIN, 0.001), ETIMEDOUT);
    OK(roving_fd_wait(ends[1], POLLOUT, -1));
    writer = start_ult(write_pipe, NULL);
    OK(roving_fd_wait(ends[0], POLLIN, -1));
    OK(ABT_thread_free(&writer));
    OK(ABT_finalize());
}

static void sleep_and_ask(int member)
{
    double start = ABT_get_wtime();
    OK(roving_sleep(0.5));
    CHECK(ABT_get_wtime() - start >= 0.499);
    EQUAL(roving_is_thread_main(), member == 0 || member == 2);
}

TEST(sleepers_use_no_cpu_and_know_the_main_thread)
{
    CHECK(roving_is_thread_main());
    run_crowd(sleep_and_ask);
    CHECK(cpu_seconds() < 0.2);
}

static void name_oneself(int member)
{
    char name[32], expected[32];
    if (member >= CROWD_ULTS) {
        EQUAL(roving_ult_set_name("pthread"), EPERM);
        EQUAL(roving_ult_get_name(name, sizeof name), EPERM);
        return;
    }
    OK(roving_ult_get_name(name, sizeof name));
    EQUAL(name[0], '\0');
    sprintf(expected, "member %d", member);
    OK(roving_ult_set_name(expected));
    OK(ABT_thread_yield());
    EQUAL(roving_ult_get_name(name, strlen(expected)), ERANGE);
    OK(roving_ult_get_name(name, strlen(expected) + 1));
    EQUAL(strcmp(name, expected), 0);
}

TEST(each_ult_has_its_own_name)
{
    run_crowd(name_oneself);
}

TEST(misused_extras_give_errno_values)
{
    roving_service *service;
    EQUAL(roving_progress_create(NULL, NULL), NULL);
    EQUAL(roving_service_spawn("idle", NULL, NULL, &service), EINVAL);
    EQUAL(roving_service_spawn("idle", read_pipe, NULL, NULL), EINVAL);
    EQUAL(roving_service_join(NULL), EINVAL);
    EQUAL(roving_offload(NULL, NULL), EINVAL);
    EQUAL(roving_sleep(-1), EINVAL);
    EQUAL(roving_fd_wait(0, 0, 0), EINVAL);
    EQUAL(roving_fd_wait(-1, POLLIN, 1), EBADF);
    EQUAL(roving_fd_wait(999, POLLIN, 1), EBADF);
}
