/* ULTs, tasklets and keys. */

#include "rig.h"

#include <fenv.h>
#include <pthread.h>
#include <roving.h>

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

static void inspect_joiner(void *joiner)
{
    ABT_pool pool;
    size_t ready, total;
    OK(ABT_self_get_last_pool(&pool));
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

static void join_arg(void *thread)
{
    OK(ABT_thread_join(thread));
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

static void check_own_stack(void *expected_size)
{
    ABT_thread self;
    void *bottom;
    size_t size;
    OK(ABT_thread_self(&self));
    OK(ABT_thread_get_stack(self, &bottom, &size));
    EQUAL(size, expected_size);
    CHECK((uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom < size);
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

static void create_in_forked_child(void)
{
    ABT_pool pool;
    ABT_thread thread;
    OK(ABT_self_get_last_pool(&pool));
    EQUAL(ABT_thread_create(pool, do_nothing, NULL, ABT_THREAD_ATTR_NULL, &thread), ABT_ERR_OTHER);
}

TEST(a_forked_child_cannot_create_a_unit_and_is_told_why)
{
    char text[1024];
    ABT_thread earlier = spawn_in(start(), do_nothing, NULL);
    OK(ABT_thread_free(&earlier));
    EQUAL(run_in_child(create_in_forked_child, text, sizeof text), 0);
    CHECK(strstr(text, "forked child"));
    OK(ABT_finalize());
}

static ABT_thread joiner, successor;
static atomic_int has_joined;

static void exit_to_successor(UNUSED void *arg)
{
    ABT_pool pool;
    OK(ABT_self_get_last_pool(&pool));
    OK(ABT_pool_pop_thread(pool, &successor));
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

TEST(a_stack_is_reported_as_it_was_asked_for)
{
    static _Alignas(16) char own[70000];
    OK(setenv("ABT_THREAD_STACKSIZE", "100032", 1));
    ABT_pool pool = start();
    ABT_thread_attr attr;
    ABT_thread threads[] = {spawn_in(pool, check_own_stack, (void *)100032), NULL, NULL};
    OK(ABT_thread_attr_create(&attr));
    OK(ABT_thread_attr_set_stacksize(attr, 50001));
    OK(ABT_thread_create(pool, check_own_stack, (void *)50001, attr, &threads[1]));
    OK(ABT_thread_attr_set_stack(attr, own, sizeof own));
    OK(ABT_thread_create(pool, check_own_stack, (void *)sizeof own, attr, &threads[2]));
    OK(ABT_thread_attr_free(&attr));
    OK(ABT_thread_free_many(3, threads));
    OK(ABT_finalize());
}

static ABT_key key;

static void set_key(void *value)
{
    void *found;
    OK(ABT_key_get(key, &found));
    EQUAL(found, NULL);
    OK(ABT_key_set(key, value));
    OK(ABT_thread_yield());
    OK(ABT_key_get(key, &found));
    EQUAL(found, value);
}

TEST(a_value_is_destroyed_when_its_unit_is_freed_even_after_its_key)
{
    ABT_pool pool = start();
    OK(ABT_key_create(note_arg, &key));
    OK(ABT_key_set(key, "primary"));
    ABT_thread named = spawn_in(pool, set_key, "named");
    OK(ABT_task_create(pool, set_key, "unnamed", NULL));
    OK(ABT_thread_join(named));
    NOTED("unnamed");
    OK(ABT_key_free(&key));
    OK(ABT_thread_free(&named));
    NOTED("named");
    OK(ABT_finalize());
    NOTED("primary");
}

static void yield_and_note(void *text)
{
    OK(ABT_thread_yield());
    note(text);
}

static void set_key_and_cancel_self(void *value)
{
    ABT_thread self;
    OK(ABT_key_set(key, value));
    OK(ABT_thread_self(&self));
    OK(ABT_thread_cancel(self));
    yield_and_note("not cancelled");
}

TEST(a_destructor_that_yields_runs_to_its_end_in_a_cancelled_ult)
{
    ABT_pool pool = start();
    OK(ABT_key_create(yield_and_note, &key));
    OK(ABT_thread_create(pool, set_key_and_cancel_self, "destroyed", ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_finalize());
    NOTED("destroyed");
}

static int join_and_yield_when_cancelled(void *pool)
{
    ABT_thread self, other = spawn_in(pool, yield_and_note, "joined, ");
    OK(ABT_thread_self(&self));
    OK(ABT_thread_cancel(self));
    OK(ABT_thread_free(&other));
    yield_and_note("polled");
    return 1;
}

static void poll_once(void *progress) { EQUAL(roving_progress_poll(progress), 1); }

TEST(a_join_in_a_poll_function_does_not_let_a_cancellation_in)
{
    ABT_pool pool = start();
    roving_progress *progress = roving_progress_create(join_and_yield_when_cancelled, pool);
    ABT_thread poller = spawn_in(pool, poll_once, progress);
    OK(ABT_thread_free(&poller));
    NOTED("joined, polled");
    roving_progress_free(progress);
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

static void *misuse_from_pthread(UNUSED void *arg)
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
    OK(pthread_create(&foreign, NULL, misuse_from_pthread, NULL));
    OK(pthread_join(foreign, NULL));
    OK(ABT_key_free(&key));
    OK(ABT_finalize());
}
