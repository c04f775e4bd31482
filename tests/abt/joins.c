/* Joining a unit. */

#include "rig.h"

#include <pthread.h>
#include <roving.h>

static void inspect_joiner(void *joiner)
{
    ABT_pool pool = own_pool();
    size_t ready, total;
    OK(ABT_pool_get_size(pool, &ready));
    OK(ABT_pool_get_total_size(pool, &total));
    EQUAL(ready, 0);
    EQUAL(total, 1);
    EQUAL(state_of(joiner), ABT_THREAD_STATE_BLOCKED);
}

TEST(a_joiner_counts_as_blocked_in_its_pool)
{
    ABT_pool pool = start();
    ABT_thread self;
    OK(ABT_thread_self(&self));
    for (int round = 0; round < 1000; round++) {
        ABT_thread child = spawn_in(pool, inspect_joiner, self);
        OK(round % 2 ? ABT_thread_join(child) : ABT_SUCCESS);
        OK(ABT_thread_free(&child));
        EQUAL(state_of(self), ABT_THREAD_STATE_RUNNING);
    }
    OK(ABT_finalize());
}

static void *join_from_pthread(void *thread)
{
    join_arg(thread);
    return NULL;
}

TEST(several_callers_can_join_one_ult)
{
    ABT_pool pool = start();
    atomic_int go = 0;
    pthread_t foreign;
    ABT_thread target = spawn_in(pool, yield_until_set, &go);
    ABT_thread joiners[] = {spawn_in(pool, join_arg, target), spawn_in(pool, join_arg, target)};
    OK(pthread_create(&foreign, NULL, join_from_pthread, target));
    await_state(joiners[1], ABT_THREAD_STATE_BLOCKED);
    go = 1;
    OK(ABT_thread_free_many(2, joiners));
    OK(pthread_join(foreign, NULL));
    OK(ABT_thread_free(&target));
    OK(ABT_finalize());
}

static void sleep_and_count(void *counter)
{
    EQUAL(roving_sleep(0.01), 0);
    count_up(counter);
}

TEST(a_loop_of_joins_lets_a_sleeper_wake)
{
    ABT_pool pool = start();
    atomic_int woken = 0;
    ABT_thread sleeper = spawn_in(pool, sleep_and_count, &woken);
    while (!woken) {
        ABT_thread child = spawn_in(pool, do_nothing, NULL);
        OK(ABT_thread_free(&child));
    }
    OK(ABT_thread_free(&sleeper));
    OK(ABT_finalize());
}

static ABT_thread joiner, successor;
static atomic_int has_joined;

static void exit_to_successor(UNUSED void *arg)
{
    OK(ABT_pool_pop_thread(own_pool(), &successor));
    OK(ABT_self_exit_to(successor));
}

static void yield_to_joiner(UNUSED void *arg)
{
    while (!has_joined)
        OK(ABT_thread_yield_to(joiner));
}

TEST(a_joiner_is_ready_once_its_target_has_exited_to_another_ult)
{
    ABT_pool pool = start();
    OK(ABT_thread_self(&joiner));
    for (int round = 0; round < 10; round++) {
        has_joined = 0;
        ABT_thread target = spawn_in(pool, exit_to_successor, NULL), other = spawn_in(pool, yield_to_joiner, NULL);
        OK(ABT_thread_free(&target));
        has_joined = 1;
        OK(ABT_thread_free(&other));
    }
    OK(ABT_finalize());
}

static void free_arg(void *thread) { OK(ABT_thread_free(thread)); }

TEST(a_caller_that_frees_a_ult_does_not_strand_an_earlier_joiner)
{
    ABT_pool pool = start();
    for (int round = 0; round < 10; round++) {
        ABT_thread target, freer = spawn_in(pool, free_arg, &target);
        target = spawn_in(pool, do_nothing, NULL);
        OK(ABT_thread_join(target));
        OK(ABT_thread_free(&freer));
        CHECK(target == ABT_THREAD_NULL);
    }
    OK(ABT_finalize());
}
