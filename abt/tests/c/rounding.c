/* Each ULT has its own floating-point modes. */

#include "rig.h"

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
    EQUAL(fegetround(), FE_TONEAREST);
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
