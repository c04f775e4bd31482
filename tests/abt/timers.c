/* Timed waits end on time, whatever their stream is doing. */

#include "rig.h"

#include <roving.h>
#include <sched.h>

static ABT_pool private_pools[2];
static atomic_int has_timed_out;

static void hold_stream(UNUSED void *arg)
{
    while (!has_timed_out)
        sched_yield();
}

static void wait_behind_a_hog(UNUSED void *arg)
{
    OK(ABT_thread_create(private_pools[own_rank() - 1], hold_stream, NULL, ABT_THREAD_ATTR_NULL, NULL));
    OK(roving_sleep(0.02));
    has_timed_out = true;
}

TEST(an_idle_stream_ends_a_wait_that_began_on_a_busy_one)
{
    start();
    ABT_pool shared = new_pool();
    for (int i = 0; i < 2; i++) {
        private_pools[i] = new_pool();
        new_stream(ABT_SCHED_PRIO, 2, (ABT_pool[]){private_pools[i], shared});
    }
    ABT_thread waiter = spawn_in(shared, wait_behind_a_hog, NULL);
    OK(ABT_thread_free(&waiter));
    OK(ABT_finalize());
}

static atomic_int is_slow, slow_turns, must_stop;

static void take_turns(UNUSED void *arg)
{
    while (!must_stop) {
        if (is_slow) {
            nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
            slow_turns++;
        }
        OK(ABT_self_yield());
    }
}

TEST(a_timer_fires_soon_after_quick_turns_have_become_slow_ones)
{
    start();
    ABT_thread threads[] = {start_ult(take_turns, NULL), start_ult(take_turns, NULL)};
    for (int round = 0; round < 5; round++) {
        is_slow = false;
        for (int i = 0; i < 5000 + 17 * round; i++)
            OK(ABT_self_yield());
        is_slow = true;
        slow_turns = 0;
        OK(roving_sleep(1e-3));
        CHECK(slow_turns < 50);
    }
    must_stop = true;
    OK(ABT_thread_free_many(2, threads));
    OK(ABT_finalize());
}
