/* Each ULT has its own floating-point modes and errno. */

#include "rig.h"

#include <errno.h>
#include <fenv.h>

static void keep_rounding(void *mode)
{
    volatile double one = 1, three = 3;
    EQUAL(fegetround(), FE_TONEAREST);
    OK(fesetround((intptr_t)mode));
    volatile double third = one / three;
    for (int i = 0; i < 500; i++) {
        if (i % 2) {
            OK(ABT_thread_yield());
        } else {
            ABT_thread child = start_ult(do_nothing, NULL);
            OK(ABT_thread_free(&child));
        }
        EQUAL(fegetround(), mode);
        CHECK(one / three == third);
    }
}

TEST(each_ult_keeps_its_rounding_mode)
{
    ABT_pool pool = start();
    ABT_thread threads[] = {spawn_in(pool, keep_rounding, (void *)FE_UPWARD),
                            spawn_in(pool, keep_rounding, (void *)FE_DOWNWARD)};
    OK(ABT_thread_free_many(2, threads));
    EQUAL(fegetround(), FE_TONEAREST);
    OK(ABT_finalize());
}

static void change_rounding(UNUSED void *arg)
{
    EQUAL(fegetround(), FE_UPWARD);
    OK(fesetround(FE_DOWNWARD));
}

TEST(a_joiner_and_the_ult_that_it_runs_keep_their_own_rounding_modes)
{
    ABT_pool pool = start();
    OK(fesetround(FE_UPWARD));
    for (int i = 0; i < 10; i++) {
        ABT_thread child = spawn_in(pool, change_rounding, NULL);
        OK(ABT_thread_free(&child));
        EQUAL(fegetround(), FE_UPWARD);
    }
    OK(ABT_finalize());
}

static void expect_rounding(void *mode)
{
    EQUAL(fegetround(), mode);
}

TEST(a_ult_starts_with_the_modes_that_its_creator_had_at_the_time)
{
    ABT_pool pools[] = {start(), new_pool()};
    new_stream(ABT_SCHED_BASIC, 1, &pools[1]);
    ABT_thread threads[4];
    for (int i = 0; i < 4; i++) {
        intptr_t mode = i % 2 ? FE_UPWARD : FE_DOWNWARD;
        OK(fesetround(mode));
        threads[i] = spawn_in(pools[i / 2], expect_rounding, (void *)mode);
    }
    OK(fesetround(FE_TOWARDZERO));
    OK(ABT_thread_join_many(4, threads));
    OK(ABT_thread_revive(pools[0], expect_rounding, (void *)FE_TOWARDZERO, &threads[0]));
    OK(ABT_thread_free_many(4, threads));
    OK(ABT_finalize());
}

/* The compiler may keep the address of errno within a function, and the ULT may change streams. */
__attribute__((noipa)) static int exchange_errno(int value)
{
    int earlier = errno;
    errno = value;
    return earlier;
}

static void spoil_errno(UNUSED void *arg)
{
    errno = -1;
}

static void keep_errno(void *own)
{
    static ABT_mutex_memory mutex_memory = ABT_MUTEX_INITIALIZER;
    static ABT_cond_memory cond_memory = ABT_COND_INITIALIZER;
    ABT_mutex mutex = (ABT_mutex)&mutex_memory;
    exchange_errno((intptr_t)own);
    for (int i = 0; i < 200; i++) {
        struct timespec soon = seconds_from_now(1e-4);
        OK(ABT_mutex_lock(mutex));
        OK(ABT_self_yield());
        EQUAL(ABT_cond_timedwait((ABT_cond)&cond_memory, mutex, &soon), ABT_ERR_COND_TIMEDOUT);
        OK(ABT_mutex_unlock(mutex));
        ABT_thread child = start_ult(spoil_errno, NULL);
        OK(ABT_thread_free(&child));
        EQUAL(exchange_errno((intptr_t)own), own);
    }
}

TEST(each_ult_keeps_its_errno_on_any_stream)
{
    ABT_pool pools[] = {start(), new_pool()};
    new_stream(ABT_SCHED_BASIC, 1, &pools[1]);
    new_stream(ABT_SCHED_BASIC, 1, &pools[1]);
    ABT_thread threads[6];
    for (intptr_t i = 0; i < 6; i++)
        threads[i] = spawn_in(pools[i % 2], keep_errno, (void *)(1000 + i));
    OK(ABT_thread_free_many(6, threads));
    keep_errno((void *)2000);
    OK(ABT_finalize());
}
