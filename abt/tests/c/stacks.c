/* The size of a stack, and its guard. */

#include "rig.h"

#include <roving.h>
#include <signal.h>
#include <sys/wait.h>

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

static int recurse(int depth)
{
    volatile char frame[3 * 4096];
    frame[0] = depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void overflow(UNUSED void *arg)
{
    OK(roving_ult_set_name("deep"));
    recurse(0);
}

static void overflow_on_another_stream(void)
{
    ABT_thread_attr attr;
    ABT_thread thread;
    start();
    OK(ABT_thread_attr_create(&attr));
    OK(ABT_thread_attr_set_stacksize(attr, 65536));
    OK(ABT_thread_create_on_xstream(new_stream(ABT_SCHED_DEFAULT, 0, NULL), overflow, NULL, attr, &thread));
    OK(ABT_thread_join(thread));
}

static void overflow_in_tasklet(void)
{
    start();
    OK(ABT_task_join(start_tasklet(overflow, NULL)));
}

TEST(an_overflow_aborts_and_names_the_ult)
{
    char text[1024];
    int status = run_in_child(overflow_on_another_stream, text, sizeof text);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(strstr(text, "stack overflow") && strstr(text, "\"deep\"") && strstr(text, "65536"));
    CHECK(strstr(text, "ABT_THREAD_STACKSIZE"));

    status = run_in_child(overflow_in_tasklet, text, sizeof text);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(strstr(text, "stack overflow") && strstr(text, "ABT_SCHED_STACKSIZE"));
}

static _Alignas(65536) char lent[1 << 18];

static void touch_lent(UNUSED void *arg)
{
    *(volatile char *)lent = 1;
}

static void run_on_lent_stack(void (*body)(void *))
{
    ABT_thread_attr attr;
    ABT_thread thread;
    OK(setenv("ABT_STACK_OVERFLOW_CHECK", "mprotect", 1));
    ABT_pool pool = start();
    OK(ABT_thread_attr_create(&attr));
    OK(ABT_thread_attr_set_stack(attr, lent, sizeof lent));
    OK(ABT_thread_create(pool, body, NULL, attr, &thread));
    OK(ABT_thread_attr_free(&attr));
    OK(ABT_thread_free(&thread));
}

static void touch_guard(void)
{
    /* A sanitizer would turn the signal into a report. */
    signal(SIGSEGV, SIG_DFL);
    run_on_lent_stack(touch_lent);
}

TEST(the_mprotect_mode_guards_a_lent_stack_while_it_is_in_use)
{
    char text[256];
    int status = run_in_child(touch_guard, text, sizeof text);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    run_on_lent_stack(do_nothing);
    touch_lent(NULL);
}
