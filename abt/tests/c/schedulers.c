/* Streams, schedulers and pools. */

#include "rig.h"

#include <pthread.h>
#include <roving.h>
#include <sched.h>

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

static void note_and_yield(void *text)
{
    for (int i = 0; i < 300; i++)
        OK(ABT_thread_yield());
    note(text);
}

TEST(the_priority_scheduler_is_strict)
{
    start();
    ABT_pool pools[] = {new_pool(), new_pool(), new_pool()};
    for (int i = 2; i >= 0; i--)
        OK(ABT_thread_create(pools[i], note_and_yield, (char *[]){"0", "1", "2"}[i], ABT_THREAD_ATTR_NULL, NULL));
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

TEST(a_stream_outlasts_the_blocked_ults_of_its_own_pool)
{
    start();
    ABT_pool pool = new_pool();
    ABT_sched sched;
    ABT_xstream_state state;
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    ABT_thread thread = spawn_in(pool, suspend_once, NULL);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(ABT_xstream_get_main_sched(stream, &sched));
    OK(ABT_sched_finish(sched));
    roving_sleep(0.05);
    OK(ABT_xstream_get_state(stream, &state));
    EQUAL(state, ABT_XSTREAM_STATE_RUNNING);
    OK(ABT_thread_resume(thread));
    OK(ABT_xstream_free(&stream));
    EQUAL(state_of(thread), ABT_THREAD_STATE_TERMINATED);
    OK(ABT_thread_free(&thread));
    OK(ABT_finalize());
}

static void exit_stream(UNUSED void *arg)
{
    ABT_xstream_exit();
    note("never");
}

TEST(a_stream_that_exits_or_is_cancelled_keeps_its_units_for_its_revival)
{
    start();
    atomic_int flag = 0;
    ABT_pool pool = new_pool();
    ABT_thread threads[] = {spawn_in(pool, exit_stream, NULL), spawn_in(pool, yield_until_set, &flag)};
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    OK(ABT_xstream_join(stream));
    EQUAL(state_of(threads[1]), ABT_THREAD_STATE_READY);
    OK(ABT_xstream_revive(stream));
    await_state(threads[1], ABT_THREAD_STATE_RUNNING);
    OK(ABT_xstream_cancel(stream));
    OK(ABT_xstream_join(stream));
    flag = 1;
    OK(ABT_xstream_revive(stream));
    OK(ABT_thread_free_many(2, threads));
    OK(ABT_xstream_free(&stream));
    NOTED("");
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

/* A last-in, first-out pool whose units are the threads' handles. */
static struct {
    pthread_mutex_t lock;
    ABT_unit stack[16];
    atomic_size_t size;
    atomic_int units;
    bool refuses;
} lifo = {.lock = PTHREAD_MUTEX_INITIALIZER};

static ABT_unit older_create(ABT_thread thread)
{
    lifo.units += !lifo.refuses;
    return lifo.refuses ? ABT_UNIT_NULL : (ABT_unit)thread;
}

static void older_push(UNUSED ABT_pool pool, ABT_unit unit)
{
    pthread_mutex_lock(&lifo.lock);
    lifo.stack[lifo.size++] = unit;
    pthread_mutex_unlock(&lifo.lock);
}

static ABT_unit older_pop(UNUSED ABT_pool pool)
{
    pthread_mutex_lock(&lifo.lock);
    ABT_unit unit = lifo.size ? lifo.stack[--lifo.size] : ABT_UNIT_NULL;
    pthread_mutex_unlock(&lifo.lock);
    return unit;
}

static void older_free(UNUSED ABT_unit *unit) { lifo.units--; }
static size_t older_size(UNUSED ABT_pool pool) { return lifo.size; }
static ABT_unit newer_create(UNUSED ABT_pool pool, ABT_thread thread) { return older_create(thread); }
static void newer_free(UNUSED ABT_pool pool, ABT_unit unit) { older_free(&unit); }
static ABT_bool newer_is_empty(ABT_pool pool) { return older_size(pool) == 0; }
static void newer_push(ABT_pool pool, ABT_unit unit, UNUSED ABT_pool_context why) { older_push(pool, unit); }

static ABT_thread newer_pop(ABT_pool pool, UNUSED ABT_pool_context why)
{
    ABT_unit unit = older_pop(pool);
    return unit == ABT_UNIT_NULL ? ABT_THREAD_NULL : (ABT_thread)unit;
}

static void use_lifo(ABT_pool_user_def definition)
{
    ABT_pool pool;
    OK(ABT_pool_create(definition, ABT_POOL_CONFIG_NULL, &pool));
    ABT_thread threads[] = {spawn_in(pool, note_arg, "a"), spawn_in(pool, note_arg, "b"), NULL};
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    OK(ABT_thread_join_many(2, threads));
    NOTED("ba");
    threads[2] = spawn_in(pool, suspend_once, NULL);
    await_state(threads[2], ABT_THREAD_STATE_BLOCKED);
    OK(ABT_thread_resume(threads[2]));
    EQUAL(lifo.units, 3);
    OK(ABT_thread_free_many(3, threads));
    EQUAL(lifo.units, 0);

    lifo.refuses = true;
    EQUAL(ABT_thread_create(pool, do_nothing, NULL, ABT_THREAD_ATTR_NULL, NULL), ABT_ERR_UNIT);
    lifo.refuses = false;
    EQUAL(ABT_pool_pop_wait_thread(pool, threads, 0), ABT_ERR_POOL);
    OK(ABT_xstream_free(&stream));
    OK(ABT_pool_free(&pool));
}

TEST(a_pool_can_be_defined_in_either_style)
{
    start();
    ABT_pool_user_def newer;
    OK(ABT_pool_user_def_create(newer_create, newer_free, newer_is_empty, newer_pop, newer_push, &newer));
    use_lifo(newer);
    OK(ABT_pool_user_def_free(&newer));
    use_lifo(&(ABT_pool_def){.access = ABT_POOL_ACCESS_MPMC,
                             .u_create_from_thread = older_create,
                             .u_free = older_free,
                             .p_get_size = older_size,
                             .p_push = older_push,
                             .p_pop = older_pop});
    OK(ABT_finalize());
}

static void *take_and_return(void *pool)
{
    for (int i = 0; i < 200; i++) {
        ABT_thread thread;
        OK(ABT_pool_pop_wait_thread(pool, &thread, 1e-3));
        OK(ABT_pool_push_thread(pool, thread));
        roving_sleep(2e-4);
    }
    return NULL;
}

TEST(any_thread_can_take_from_a_pool_that_one_stream_has_had_to_itself)
{
    start();
    atomic_int flag = 0;
    pthread_t visitor;
    ABT_pool pool = new_pool();
    ABT_thread threads[8];
    for (int i = 0; i < 8; i++)
        threads[i] = spawn_in(pool, yield_until_set, &flag);
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    OK(pthread_create(&visitor, NULL, take_and_return, pool));
    OK(pthread_join(visitor, NULL));
    flag = 1;
    OK(ABT_thread_free_many(8, threads));
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}

static int cpus_of(ABT_xstream stream)
{
    int count;
    OK(ABT_xstream_get_affinity(stream, 0, NULL, &count));
    return count;
}

TEST(streams_are_bound_only_on_request_and_finalize_undoes_it)
{
    cpu_set_t before, after;
    ABT_xstream own;
    int cpu;
    OK(sched_getaffinity(0, sizeof before, &before));
    OK(unsetenv("ABT_SET_AFFINITY"));
    start();
    OK(ABT_xstream_self(&own));
    EQUAL(cpus_of(own), CPU_COUNT(&before));
    EQUAL(ABT_xstream_set_cpubind(own, -1), ABT_ERR_CPUID);
    OK(ABT_finalize());

    OK(setenv("ABT_SET_AFFINITY", "yes", 1));
    start();
    ABT_xstream other = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_get_cpubind(own, &cpu));
    EQUAL(cpu, sched_getcpu());
    EQUAL(cpus_of(other), 1);
    OK(ABT_xstream_set_affinity(other, 0, NULL));
    EQUAL(cpus_of(other), CPU_COUNT(&before));
    OK(ABT_xstream_free(&other));
    OK(ABT_finalize());
    OK(sched_getaffinity(0, sizeof after, &after));
    CHECK(CPU_EQUAL(&before, &after));
}

TEST(misused_streams_schedulers_and_pools_give_their_error_codes)
{
    ABT_xstream own, stream, refused;
    ABT_sched sched;
    ABT_pool pool;
    EQUAL(ABT_xstream_create(ABT_SCHED_NULL, &stream), ABT_ERR_UNINITIALIZED);
    start();
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_create_with_rank(ABT_SCHED_NULL, 5, &stream));
    OK(ABT_xstream_get_main_sched(stream, &sched));
    EQUAL(ABT_xstream_create_with_rank(ABT_SCHED_NULL, 5, &refused), ABT_ERR_INV_XSTREAM_RANK);
    EQUAL(refused, ABT_XSTREAM_NULL);
    EQUAL(ABT_xstream_create(sched, &refused), ABT_ERR_INV_SCHED);
    EQUAL(ABT_xstream_set_rank(stream, 0), ABT_ERR_INV_XSTREAM_RANK);
    EQUAL(ABT_xstream_set_main_sched(stream, ABT_SCHED_NULL), ABT_ERR_XSTREAM_STATE);
    EQUAL(ABT_xstream_revive(stream), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_join(own), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_cancel(own), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_exit(), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_check_events(sched), ABT_ERR_INV_THREAD);
    EQUAL(ABT_xstream_get_main_pools(stream, -1, &pool), ABT_ERR_INV_ARG);
    EQUAL(ABT_sched_get_pools(sched, 1, 1, &pool), ABT_ERR_SCHED);
    EQUAL(ABT_sched_free(&sched), ABT_ERR_SCHED);
    EQUAL(ABT_sched_create_basic(99, 0, NULL, ABT_SCHED_CONFIG_NULL, &sched), ABT_ERR_INV_ARG);
    EQUAL(ABT_pool_create_basic(99, ABT_POOL_ACCESS_PRIV, ABT_TRUE, &pool), ABT_ERR_INV_POOL_KIND);
    EQUAL(ABT_pool_create_basic(ABT_POOL_FIFO, 99, ABT_TRUE, &pool), ABT_ERR_INV_POOL_ACCESS);
    EQUAL(ABT_pool_create(ABT_POOL_USER_DEF_NULL, ABT_POOL_CONFIG_NULL, &pool), ABT_ERR_INV_POOL_USER_DEF);
    OK(ABT_xstream_get_main_pools(stream, 1, &pool));
    EQUAL(ABT_pool_push(pool, ABT_UNIT_NULL), ABT_ERR_INV_UNIT);
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}
