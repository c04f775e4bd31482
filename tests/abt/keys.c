/* Keys, and the destructors of their values. */

#include "rig.h"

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

TEST(values_under_freed_keys_neither_show_under_new_ones_nor_push_out_others)
{
    ABT_key kept, destroyed;
    start();
    OK(ABT_key_create(NULL, &kept));
    OK(ABT_key_set(kept, &kept));
    OK(ABT_key_create(note_arg, &destroyed));
    OK(ABT_key_set(destroyed, "destroyed"));
    OK(ABT_key_free(&destroyed));
    for (int i = 0; i < 300; i++) {
        OK(ABT_key_create(NULL, &key));
        set_key(&key);
        OK(ABT_key_free(&key));
    }
    void *found;
    OK(ABT_key_get(kept, &found));
    EQUAL(found, &kept);
    OK(ABT_key_free(&kept));
    OK(ABT_finalize());
    NOTED("destroyed");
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
