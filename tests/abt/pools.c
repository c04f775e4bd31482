/* Pools that the program defines, or takes from by itself. */

#include "rig.h"

#include <malloc.h>
#include <pthread.h>
#include <roving.h>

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

static void sleep_in_pool(void *pool)
{
    ABT_thread thread;
    OK(ABT_pool_pop_wait_thread(pool, &thread, 50));
    OK(ABT_pool_free((ABT_pool *)&pool));
    OK(ABT_self_schedule(thread, ABT_POOL_NULL));
}

TEST(a_pool_a_unit_and_a_stream_may_go_as_soon_as_their_waits_return)
{
    /* Freed memory is overwritten, so that a late access would fail. */
    mallopt(M_PERTURB, 0xa5);
    start();
    for (int round = 0; round < 100; round++) {
        ABT_pool pool = new_pool();
        ABT_xstream stream = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
        OK(ABT_thread_create_on_xstream(stream, sleep_in_pool, pool, ABT_THREAD_ATTR_NULL, NULL));
        ABT_task task;
        OK(ABT_task_create(pool, do_nothing, NULL, &task));
        OK(ABT_task_free(&task));
        OK(ABT_xstream_free(&stream));
    }
    OK(ABT_finalize());
}
