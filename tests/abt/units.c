/* When and where ULTs and tasklets run: turns, successors, suspending, cancelling and migrating. */

#include "rig.h"

#include <pthread.h>

static void note_thrice(void *text)
{
    for (int i = 0; i < 3; i++) {
        note(text);
        OK(ABT_thread_yield());
    }
}

TEST(ults_take_turns_in_order_and_a_joiner_follows_its_target)
{
    ABT_pool pool = start();
    /* Enough rounds for the pool to earn its bias, and for the scheduler's chores to fall at every point. */
    for (int round = 0; round < 1000; round++) {
        ABT_thread a = spawn_in(pool, note_thrice, "a"), b = spawn_in(pool, note_thrice, "b");
        OK(ABT_thread_free(&a));
        EQUAL(state_of(b), ABT_THREAD_STATE_READY);
        OK(ABT_thread_free(&b));
        NOTED("ababab");
    }
    OK(ABT_finalize());
}

static ABT_thread primary;

static void hand_back(UNUSED void *arg)
{
    note("1");
    OK(ABT_self_resume_suspend_to(primary));
    note("3");
    OK(ABT_self_resume_exit_to(primary));
    note("never");
}

TEST(a_ult_can_choose_its_successor)
{
    ABT_pool pool = start();
    ABT_thread child = spawn_in(pool, hand_back, NULL), bystander = spawn_in(pool, note_arg, "x"), popped;
    OK(ABT_thread_self(&primary));
    OK(ABT_pool_pop_thread(pool, &popped));
    EQUAL(popped, child);
    OK(ABT_self_suspend_to(child));
    note("2");
    OK(ABT_self_resume_suspend_to(child));
    EQUAL(state_of(child), ABT_THREAD_STATE_TERMINATED);
    NOTED("123");

    OK(ABT_thread_revive(pool, note_arg, "r", &child));
    OK(ABT_thread_yield_to(child));
    NOTED("rx");
    OK(ABT_thread_revive_to(pool, note_arg, "t", &child));
    OK(ABT_thread_create_to(pool, note_arg, "c", ABT_THREAD_ATTR_NULL, NULL));
    NOTED("tc");
    OK(ABT_thread_free_many(2, (ABT_thread[]){child, bystander}));
    OK(ABT_finalize());
}

TEST(only_a_suspended_ult_can_be_resumed)
{
    ABT_thread thread = spawn_in(start(), suspend_once, NULL);
    EQUAL(ABT_thread_resume(thread), ABT_ERR_THREAD);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(ABT_thread_resume(thread));
    EQUAL(ABT_thread_resume(thread), ABT_ERR_THREAD);
    OK(ABT_thread_free(&thread));
    OK(ABT_finalize());
}

TEST(a_cancelled_unit_ends_at_its_next_scheduling_point)
{
    ABT_pool pool = start();
    atomic_int never = 0;
    ABT_thread units[] = {spawn_in(pool, yield_until_set, &never), NULL, NULL};
    OK(ABT_thread_yield());
    units[1] = spawn_in(pool, note_arg, "ULT");
    units[2] = start_tasklet(note_arg, "tasklet");
    for (int i = 0; i < 3; i++)
        OK(ABT_thread_cancel(units[i]));
    OK(ABT_thread_join_many(3, units));
    OK(ABT_task_revive(pool, note_arg, "again", &units[2]));
    OK(ABT_thread_free_many(3, units));
    NOTED("again");
    OK(ABT_finalize());
}

static void lock_and_unlock(void *mutex)
{
    OK(ABT_mutex_lock(mutex));
    OK(ABT_mutex_unlock(mutex));
}

TEST(cancelling_a_waiter_does_not_strand_the_others)
{
    ABT_pool pool = start();
    ABT_mutex mutex;
    OK(ABT_mutex_create(&mutex));
    OK(ABT_mutex_lock(mutex));
    ABT_thread waiters[] = {spawn_in(pool, lock_and_unlock, mutex), spawn_in(pool, lock_and_unlock, mutex)};
    await_state(waiters[1], ABT_THREAD_STATE_BLOCKED);
    OK(ABT_thread_cancel(waiters[0]));
    OK(ABT_mutex_unlock(mutex));
    OK(ABT_thread_free_many(2, waiters));
    OK(ABT_mutex_free(&mutex));
    OK(ABT_finalize());
}

static void count_migration(UNUSED ABT_thread thread, void *counter)
{
    count_up(counter);
}

static void move_to_any_other_stream(void *migrations)
{
    ABT_thread self;
    OK(ABT_thread_self(&self));
    OK(ABT_thread_set_callback(self, count_migration, migrations));
    for (int i = 0; i < 100; i++) {
        EQUAL(own_rank(), i % 2);
        OK(ABT_thread_migrate(self));
        OK(ABT_thread_yield());
    }
}

TEST(a_ult_migrates_when_it_yields_and_calls_back)
{
    ABT_pool pool = start();
    atomic_int migrations = 0;
    ABT_thread thread = spawn_in(pool, move_to_any_other_stream, &migrations);
    ABT_xstream stream = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
    OK(ABT_thread_free(&thread));
    EQUAL(migrations, 100);
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}

static void misuse_from_tasklet(UNUSED void *arg)
{
    ABT_thread self;
    OK(ABT_thread_yield());
    EQUAL(ABT_self_yield(), ABT_ERR_INV_THREAD);
    EQUAL(ABT_self_suspend(), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_exit(), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_self(&self), ABT_ERR_INV_THREAD);
    EQUAL(ABT_finalize(), ABT_ERR_INV_THREAD);
}

static void *misuse_from_pthread(void *key)
{
    ABT_thread self;
    OK(ABT_thread_yield());
    EQUAL(ABT_thread_self(&self), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_key_set(key, NULL), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_finalize(), ABT_ERR_INV_XSTREAM);
    return NULL;
}

TEST(misused_units_give_their_error_codes)
{
    ABT_thread self, thread;
    ABT_thread_attr attr;
    ABT_key key;
    pthread_t foreign;
    OK(ABT_thread_yield());
    EQUAL(ABT_thread_self(&self), ABT_ERR_UNINITIALIZED);
    EQUAL(ABT_finalize(), ABT_ERR_UNINITIALIZED);
    ABT_pool pool = start();
    OK(ABT_thread_self(&self));
    EQUAL(ABT_thread_create(ABT_POOL_NULL, do_nothing, NULL, ABT_THREAD_ATTR_NULL, &thread), ABT_ERR_INV_POOL);
    EQUAL(thread, ABT_THREAD_NULL);
    EQUAL(ABT_thread_create(pool, NULL, NULL, ABT_THREAD_ATTR_NULL, &thread), ABT_ERR_INV_ARG);
    EQUAL(ABT_thread_join(ABT_THREAD_NULL), ABT_ERR_INV_THREAD);
    EQUAL(ABT_task_join(ABT_TASK_NULL), ABT_ERR_INV_TASK);
    EQUAL(ABT_thread_join(self), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_cancel(self), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_exit(), ABT_ERR_INV_THREAD);
    EQUAL(ABT_self_yield_to(self), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_migrate(self), ABT_ERR_INV_THREAD);
    EQUAL(ABT_key_set(ABT_KEY_NULL, NULL), ABT_ERR_INV_KEY);
    OK(ABT_thread_attr_create(&attr));
    EQUAL(ABT_thread_attr_set_stack(attr, (void *)4, 4096), ABT_ERR_INV_ARG);
    OK(ABT_thread_attr_set_stacksize(attr, (size_t)-1));
    EQUAL(ABT_thread_create(pool, do_nothing, NULL, attr, &thread), ABT_ERR_MEM);
    OK(ABT_thread_attr_free(&attr));

    thread = start_tasklet(misuse_from_tasklet, NULL);
    EQUAL(ABT_thread_revive(pool, do_nothing, NULL, &thread), ABT_ERR_INV_THREAD);
    EQUAL(ABT_thread_migrate_to_pool(thread, pool), ABT_ERR_MIGRATION_TARGET);
    EQUAL(ABT_thread_migrate(thread), ABT_ERR_MIGRATION_NA);
    OK(ABT_task_free(&thread));
    EQUAL(thread, ABT_TASK_NULL);
    OK(ABT_key_create(NULL, &key));
    OK(pthread_create(&foreign, NULL, misuse_from_pthread, key));
    OK(pthread_join(foreign, NULL));
    OK(ABT_key_free(&key));
    OK(ABT_finalize());
}
