/* Eventuals, futures and barriers. */

#include "crowd.h"

#include <sched.h>

enum { ROUNDS = 200 };

static ABT_eventual eventual;
static ABT_future future;
static ABT_barrier barrier;
static ABT_xstream_barrier stream_barrier;
static atomic_int counter;

static void race_to_set(int member)
{
    void *value;
    for (int round = 0; round < ROUNDS; round++) {
        int mine[2] = {round, member}, status = member % 3 ? ABT_eventual_set(eventual, mine, sizeof mine) : -1;
        OK(ABT_eventual_wait(eventual, &value));
        int *winner = value;
        EQUAL(winner[0], round);
        EQUAL(status, member % 3 == 0 ? -1 : winner[1] == member ? ABT_SUCCESS : ABT_ERR_EVENTUAL);

        OK(ABT_barrier_wait(barrier));
        if (member == round % CROWD)
            OK(ABT_eventual_reset(eventual));
        OK(ABT_barrier_wait(barrier));
    }
}

TEST(one_setter_of_an_eventual_wins_and_all_see_its_value)
{
    OK(ABT_eventual_create(2 * sizeof(int), &eventual));
    OK(ABT_barrier_create(CROWD, &barrier));
    run_crowd(race_to_set);
    OK(ABT_barrier_free(&barrier));
    OK(ABT_eventual_free(&eventual));
}

TEST(an_eventual_is_ready_only_between_set_and_reset)
{
    ABT_eventual_memory memory = ABT_EVENTUAL_INITIALIZER;
    ABT_bool ready;
    void *value = &ready;
    struct timespec soon = seconds_from_now(0.001), never = {INT64_MAX, 0};
    eventual = ABT_EVENTUAL_MEMORY_GET_HANDLE(&memory);

    EQUAL(ABT_eventual_timedwait(eventual, &value, &soon), ABT_ERR_COND_TIMEDOUT);
    OK(ABT_eventual_test(eventual, &value, &ready));
    CHECK(!ready && value == &ready);
    OK(ABT_eventual_set(eventual, NULL, 0));
    OK(ABT_eventual_timedwait(eventual, NULL, &never));
    OK(ABT_eventual_test(eventual, &value, &ready));
    CHECK(ready && value == NULL);
    OK(ABT_eventual_reset(eventual));
    OK(ABT_eventual_test(eventual, NULL, &ready));
    CHECK(!ready);
}

/* Members pair off as ULT and ULT, ULT and pthread, and pthread and ULT. The waiter scribbles on the memory at once. */
static void reuse_at_once(int member)
{
    static _Atomic(ABT_eventual) offered[CROWD];
    static const int waiter_of[CROWD] = {-1, 0, -1, 5, 2, -1};
    for (int round = 0; round < ROUNDS; round++) {
        if (waiter_of[member] >= 0) {
            ABT_eventual theirs;
            while (!(theirs = atomic_exchange(&offered[waiter_of[member]], NULL)))
                OK(ABT_thread_yield() || sched_yield());
            OK(ABT_eventual_set(theirs, NULL, 0));
            continue;
        }
        ABT_eventual_memory memory = ABT_EVENTUAL_INITIALIZER, scribble;
        offered[member] = ABT_EVENTUAL_MEMORY_GET_HANDLE(&memory);
        OK(ABT_eventual_wait(ABT_EVENTUAL_MEMORY_GET_HANDLE(&memory), NULL));
        memset(&memory, 0x55, sizeof memory);
        scribble = memory;
        OK(ABT_thread_yield());
        EQUAL(memcmp(&memory, &scribble, sizeof memory), 0);
    }
}

TEST(an_eventual_may_go_as_soon_as_its_wait_returns)
{
    run_crowd(reuse_at_once);
}

static void add_up(void **values)
{
    ABT_bool ready;
    OK(ABT_future_test(future, &ready));
    CHECK(!ready);
    for (int i = 0; i < CROWD; i++)
        counter += (intptr_t)values[i];
}

static void contribute(int member)
{
    for (int round = 1; round <= ROUNDS; round++) {
        OK(ABT_future_set(future, (void *)(intptr_t)member));
        OK(ABT_future_wait(future));
        EQUAL(counter, round * CROWD * (CROWD - 1) / 2);
        EQUAL(ABT_future_set(future, NULL), ABT_ERR_FUTURE);

        OK(ABT_barrier_wait(barrier));
        if (member == round % CROWD)
            OK(ABT_future_reset(future));
        OK(ABT_barrier_wait(barrier));
    }
}

TEST(a_future_calls_back_with_every_value_before_it_is_ready)
{
    OK(ABT_future_create(CROWD, add_up, &future));
    OK(ABT_barrier_create(CROWD, &barrier));
    run_crowd(contribute);
    OK(ABT_barrier_free(&barrier));
    OK(ABT_future_free(&future));
}

TEST(a_future_with_no_compartments_is_always_ready)
{
    OK(ABT_future_create(0, add_up, &future));
    OK(ABT_future_reset(future));
    OK(ABT_future_wait(future));
    EQUAL(ABT_future_set(future, NULL), ABT_ERR_FUTURE);
    OK(ABT_future_free(&future));
}

/* One member on each of the four OS threads meets the others, while the remaining ULTs have to stay where they are. */
static void meet_streams(int member)
{
    static atomic_bool waiting[2];
    if (member == 2 || member == 3) {
        while (counter < 4 * ROUNDS) {
            CHECK(!waiting[member - 2]);
            OK(ABT_thread_yield());
        }
        return;
    }
    for (int round = 1; round <= ROUNDS; round++) {
        counter++;
        if (member < 2)
            waiting[member] = true;
        OK(ABT_xstream_barrier_wait(stream_barrier));
        if (member < 2)
            waiting[member] = false;
        CHECK(counter >= 4 * round);
        OK(ABT_thread_yield());
    }
}

TEST(a_stream_barrier_holds_up_whole_streams)
{
    OK(ABT_xstream_barrier_create(4, &stream_barrier));
    run_crowd(meet_streams);
    OK(ABT_xstream_barrier_free(&stream_barrier));
}

TEST(a_barrier_can_change_its_size)
{
    uint32_t size;
    OK(ABT_barrier_create(3, &barrier));
    EQUAL(ABT_barrier_reinit(barrier, 0), ABT_ERR_INV_ARG);
    OK(ABT_barrier_reinit(barrier, 1));
    OK(ABT_barrier_get_num_waiters(barrier, &size));
    EQUAL(size, 1);
    OK(ABT_barrier_wait(barrier));
    OK(ABT_barrier_free(&barrier));
}

static void wait_in_a_tasklet(UNUSED void *arg)
{
    EQUAL(ABT_eventual_wait(eventual, NULL), ABT_ERR_EVENTUAL);
    EQUAL(ABT_future_wait(future), ABT_ERR_FUTURE);
    EQUAL(ABT_barrier_wait(barrier), ABT_ERR_BARRIER);
    OK(ABT_eventual_set(eventual, NULL, 0));
}

TEST(a_tasklet_may_set_but_not_wait)
{
    OK(ABT_init(0, NULL));
    OK(ABT_eventual_create(0, &eventual));
    OK(ABT_future_create(1, NULL, &future));
    OK(ABT_barrier_create(1, &barrier));
    ABT_task tasklet = start_tasklet(wait_in_a_tasklet, NULL);
    OK(ABT_eventual_wait(eventual, NULL));
    OK(ABT_task_free(&tasklet));
    OK(ABT_eventual_free(&eventual));
    OK(ABT_future_free(&future));
    OK(ABT_barrier_free(&barrier));
    OK(ABT_finalize());
}

TEST(misused_events_give_their_error_codes)
{
    char bytes[5] = {0};
    EQUAL(ABT_eventual_create(-1, &eventual), ABT_ERR_INV_ARG);
    OK(ABT_eventual_create(4, &eventual));
    EQUAL(ABT_eventual_set(eventual, bytes, 5), ABT_ERR_INV_EVENTUAL);
    EQUAL(ABT_eventual_set(eventual, bytes, -1), ABT_ERR_INV_ARG);
    OK(ABT_eventual_free(&eventual));
    EQUAL(ABT_eventual_wait(eventual, NULL), ABT_ERR_INV_EVENTUAL);
    EQUAL(ABT_future_wait(ABT_FUTURE_NULL), ABT_ERR_INV_FUTURE);
    EQUAL(ABT_barrier_create(0, &barrier), ABT_ERR_INV_ARG);
    EQUAL(barrier, ABT_BARRIER_NULL);
    EQUAL(ABT_barrier_wait(barrier), ABT_ERR_INV_BARRIER);
    EQUAL(ABT_xstream_barrier_create(0, &stream_barrier), ABT_ERR_INV_ARG);
    EQUAL(ABT_xstream_barrier_wait(stream_barrier), ABT_ERR_INV_XSTREAM_BARRIER);
}
