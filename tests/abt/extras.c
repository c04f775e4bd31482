/* What roving.h adds for ULTs: waits for a thread, a call, a descriptor or a time, and names. */

#include "crowd.h"

#include <errno.h>
#include <poll.h>
#include <roving.h>
#include <unistd.h>

static int ends[2];
static atomic_int counter;

static void read_pipe(UNUSED void *arg)
{
    char byte;
    EQUAL(read(ends[0], &byte, 1), 1);
    counter += !roving_is_thread_main();
}

static void write_pipe(UNUSED void *arg)
{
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
