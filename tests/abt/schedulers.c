/* Schedulers: predefined, user-defined and stacked. */

#include "rig.h"

#include <pthread.h>
#include <roving.h>
#include <sched.h>
#include <unistd.h>

static void count_twice(void *counter)
{
    count_up(counter);
    OK(ABT_thread_yield());
    count_up(counter);
}

TEST(every_predefined_scheduler_drains_shared_pools_before_it_stops)
{
    start();
    for (ABT_sched_predef rule = ABT_SCHED_DEFAULT; rule <= ABT_SCHED_BASIC_WAIT; rule++) {
        atomic_int count = 0;
        ABT_pool pools[2];
        OK(ABT_pool_create_basic(ABT_POOL_RANDWS, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pools[0]));
        OK(ABT_pool_create_basic(ABT_POOL_FIFO_WAIT, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pools[1]));
        ABT_xstream streams[] = {new_stream(rule, 2, pools), new_stream(rule, 2, pools)};
        for (int i = 0; i < 3000; i++)
            OK(ABT_thread_create(pools[i % 2], count_twice, &count, ABT_THREAD_ATTR_NULL, NULL));
        OK(ABT_xstream_free(&streams[0]));
        OK(ABT_xstream_free(&streams[1]));
        EQUAL(count, 6000);
    }
    OK(ABT_finalize());
}

static void yield_often_and_note(void *text)
{
    for (int i = 0; i < 300; i++)
        OK(ABT_thread_yield());
    note(text);
}

TEST(the_priority_scheduler_is_strict)
{
    start();
    ABT_pool pools[] = {new_pool(), new_pool(), new_pool()};
    char *names[] = {"0", "1", "2"};
    for (int i = 2; i >= 0; i--)
        OK(ABT_thread_create(pools[i], yield_often_and_note, names[i], ABT_THREAD_ATTR_NULL, NULL));
    ABT_xstream stream = new_stream(ABT_SCHED_PRIO, 3, pools);
    OK(ABT_xstream_free(&stream));
    NOTED("012");
    OK(ABT_finalize());
}

TEST(pollers_in_one_pool_do_not_starve_another)
{
    start();
    for (int pollers = 1; pollers <= 2; pollers++) {
        atomic_int flag = 0;
        ABT_pool pools[] = {new_pool(), new_pool()};
        for (int i = 0; i < pollers; i++)
            OK(ABT_thread_create(pools[0], yield_until_set, &flag, ABT_THREAD_ATTR_NULL, NULL));
        ABT_xstream stream = new_stream(ABT_SCHED_BASIC_WAIT, 2, pools);
        OK(ABT_thread_create(pools[1], count_up, &flag, ABT_THREAD_ATTR_NULL, NULL));
        OK(ABT_xstream_free(&stream));
    }
    OK(ABT_finalize());
}

static void respawn_until_set(void *flag)
{
    if (!*(atomic_int *)flag)
        OK(ABT_task_create(own_pool(), respawn_until_set, flag, NULL));
}

TEST(nor_do_pollers_in_a_middle_pool_or_tasklets_that_poll)
{
    start();
    for (int polled = 0; polled < 4; polled++) {
        atomic_int flag = 0;
        ABT_pool pools[] = {new_pool(), new_pool(), new_pool()};
        if (polled < 2)
            OK(ABT_task_create(pools[polled], respawn_until_set, &flag, NULL));
        else
            OK(ABT_thread_create(pools[polled - 2], yield_until_set, &flag, ABT_THREAD_ATTR_NULL, NULL));
        OK(ABT_thread_create(pools[2], count_up, &flag, ABT_THREAD_ATTR_NULL, NULL));
        ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 3, pools);
        OK(ABT_xstream_free(&stream));
        EQUAL(flag, 1);
    }
    OK(ABT_finalize());
}

enum { BLOCK_MICROSECONDS = 5000, TURNS = 4 };
static atomic_int has_had_turns;
static long yields, yields_at_turn[TURNS];
static double turn_began[TURNS];

static void block_in_each_turn(UNUSED void *arg)
{
    for (int turn = 0; turn < TURNS; turn++) {
        turn_began[turn] = ABT_get_wtime();
        yields_at_turn[turn] = yields;
        usleep(BLOCK_MICROSECONDS);
        OK(ABT_thread_yield());
    }
    has_had_turns = 1;
}

static void count_yields(UNUSED void *arg)
{
    for (; !has_had_turns; yields++)
        OK(ABT_thread_yield());
}

/* A slow machine only widens the gaps. */
TEST(a_loop_that_blocks_in_a_later_pool_gets_a_small_share_of_a_busy_stream)
{
    start();
    ABT_pool pools[] = {new_pool(), new_pool()};
    OK(ABT_thread_create(pools[0], count_yields, NULL, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_thread_create(pools[1], block_in_each_turn, NULL, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_xstream_free(&(ABT_xstream){new_stream(ABT_SCHED_BASIC_WAIT, 2, pools)}));
    for (int turn = 1; turn < TURNS; turn++) {
        CHECK(yields_at_turn[turn] > yields_at_turn[turn - 1]);
        CHECK(turn_began[turn] - turn_began[turn - 1] > 10 * BLOCK_MICROSECONDS * 1e-6);
    }
    OK(ABT_finalize());
}

static void run_first_pool(ABT_sched sched)
{
    ABT_pool pool;
    OK(ABT_sched_get_pools(sched, 1, 0, &pool));
    for (ABT_bool stop = ABT_FALSE; !stop;) {
        ABT_thread thread;
        OK(ABT_pool_pop_thread(pool, &thread));
        if (thread != ABT_THREAD_NULL)
            OK(ABT_self_schedule(thread, ABT_POOL_NULL));
        else
            sched_yield();
        OK(ABT_xstream_check_events(sched));
        OK(ABT_sched_has_to_stop(sched, &stop));
    }
}

static ABT_sched new_user_sched(ABT_pool pool)
{
    ABT_sched sched;
    OK(ABT_sched_create(&(ABT_sched_def){.run = run_first_pool}, 1, &pool, ABT_SCHED_CONFIG_NULL, &sched));
    return sched;
}

TEST(the_primary_ult_comes_home_from_a_shared_pool)
{
    ABT_pool pool = start();
    ABT_xstream own, other = new_stream(ABT_SCHED_BASIC, 1, &pool);
    pthread_t home = pthread_self();
    OK(ABT_xstream_self(&own));
    for (int i = 0; i < 400; i++) {
        if (i == 200)
            OK(ABT_xstream_set_main_sched(own, new_user_sched(pool)));
        ABT_thread child = spawn_in(pool, do_nothing, NULL);
        OK(ABT_thread_yield());
        OK(ABT_thread_free(&child));
        /* Under a user-defined scheduler this also shows that timers fire. */
        roving_sleep(1e-5);
        EQUAL(own_rank(), 0);
        CHECK(pthread_equal(pthread_self(), home));
    }
    OK(ABT_xstream_free(&other));
    OK(ABT_finalize());
}

TEST(a_stacked_scheduler_lets_its_parent_run_while_its_ults_are_blocked)
{
    ABT_pool outer = start(), inner = new_pool();
    ABT_sched sched;
    ABT_thread thread = spawn_in(inner, suspend_once, NULL);
    OK(ABT_sched_create_basic(ABT_SCHED_BASIC, 1, &inner, ABT_SCHED_CONFIG_NULL, &sched));
    OK(ABT_pool_add_sched(outer, sched));
    EQUAL(ABT_pool_add_sched(outer, sched), ABT_ERR_INV_SCHED);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(ABT_thread_resume(thread));
    OK(ABT_thread_free(&thread));
    OK(ABT_finalize());
}

static void check_stream_of_self(UNUSED void *arg)
{
    for (int i = 0; i < 200; i++) {
        ABT_thread self;
        ABT_xstream own, last;
        roving_sleep(1e-5);
        OK(ABT_thread_yield());
        OK(ABT_thread_self(&self));
        OK(ABT_xstream_self(&own));
        OK(ABT_thread_get_last_xstream(self, &last));
        EQUAL(last, own);
    }
}

TEST(a_stacked_scheduler_can_move_between_streams)
{
    start();
    ABT_pool outer = new_pool(), inner = new_pool();
    ABT_sched sched;
    ABT_thread threads[] = {spawn_in(inner, check_stream_of_self, NULL), spawn_in(inner, check_stream_of_self, NULL)};
    OK(ABT_sched_create_basic(ABT_SCHED_BASIC, 1, &inner, ABT_SCHED_CONFIG_NULL, &sched));
    OK(ABT_pool_add_sched(outer, sched));
    new_stream(ABT_SCHED_BASIC, 1, &outer);
    new_stream(ABT_SCHED_BASIC, 1, &outer);
    OK(ABT_thread_free_many(2, threads));
    OK(ABT_finalize());
}

static void yield_until_all_have_run(void *count)
{
    for (count_up(count); *(atomic_int *)count < 40;)
        OK(ABT_thread_yield());
}

TEST(a_thief_with_many_victims_leaves_none_out_whether_it_is_idle_or_its_ults_yield)
{
    ABT_pool pools[40];
    ABT_thread threads[40];
    atomic_int count = 0;
    start();
    for (int i = 0; i < 40; i++)
        pools[i] = new_pool();
    ABT_xstream thief = new_stream(ABT_SCHED_RANDWS, 40, pools);
    for (int i = 0; i < 40; i++) {
        /* Long enough for the thief to fall asleep. */
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        threads[i] = spawn_in(pools[i * 17 % 40], do_nothing, NULL);
        OK(ABT_thread_free(&threads[i]));
    }
    for (int i = 0; i < 40; i++)
        threads[i] = spawn_in(pools[39 - i], yield_until_all_have_run, &count);
    OK(ABT_thread_free_many(40, threads));
    EQUAL(count, 40);
    OK(ABT_xstream_free(&thief));
    OK(ABT_finalize());
}
