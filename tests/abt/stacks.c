/* The size of a stack, and its guard. */

#include "rig.h"

#include <roving.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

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

static ABT_eventual gate;

static void wait_at_gate(UNUSED void *arg)
{
    OK(ABT_eventual_wait(gate, NULL));
}

/* Parks more ULTs than the usual vm.max_map_count has guards for, on a kernel without guard regions. */
static ABT_pool outrun_the_guards(int count)
{
    OK(setenv("ROVING_GUARD", "mprotect", 1));
    ABT_pool pool = start();
    OK(ABT_eventual_create(0, &gate));
    for (int i = 0; i < count; i++)
        OK(ABT_thread_create(pool, wait_at_gate, NULL, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_self_yield());
    return pool;
}

static void park_a_crowd_and_map(void)
{
    outrun_the_guards(200000);
    for (int i = 0; i < 10000; i++)
        CHECK(mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    OK(ABT_eventual_set(gate, NULL, 0));
    OK(ABT_finalize());
}

static void count_and_wait_at_gate(void *counter)
{
    count_up(counter);
    wait_at_gate(NULL);
}

static void spawn_a_crowd(void)
{
    atomic_int arrived = 0;
    OK(setenv("ROVING_GUARD", "mprotect", 1));
    OK(roving_start(1));
    OK(ABT_eventual_create(0, &gate));
    for (int i = 0; i < 20001; i++)
        OK(roving_spawn(count_and_wait_at_gate, &arrived, NULL));
    while (arrived < 20001)
        roving_yield();
    OK(ABT_eventual_set(gate, NULL, 0));
    OK(roving_stop());
}

static bool guards_run_out_before(int count)
{
    int limit;
    FILE *file = fopen("/proc/sys/vm/max_map_count", "r");
    EQUAL(fscanf(file, "%d", &limit), 1);
    fclose(file);
    return limit / 4 < count;
}

TEST(without_guard_regions_200000_ults_park_and_the_program_can_still_map)
{
    char text[1024];
    EQUAL(run_in_child(park_a_crowd_and_map, text, sizeof text), 0);
    const char *notice = strstr(text, "roving: ");
    EQUAL(notice != NULL, guards_run_out_before(200000));
    CHECK(!notice || (strstr(notice, "vm.max_map_count") && !strstr(notice + 1, "roving: ")));

    EQUAL(run_in_child(spawn_a_crowd, text, sizeof text), 0);
    EQUAL(strstr(text, "vm.max_map_count") != NULL, guards_run_out_before(20001));
}

static int descend(int frames)
{
    volatile char frame[1000];
    frame[0] = frames;
    return frames == 0 ? 0 : descend(frames - 1) + frame[0];
}

/* On another stream, goes a little too deep, comes back, and switches. */
static void overflow_briefly(void *elsewhere)
{
    OK(roving_ult_set_name("brief"));
    OK(ABT_self_set_associated_pool(elsewhere));
    while (own_rank() == 0)
        OK(ABT_self_yield());
    descend(280);
    suspend_once(NULL);
}

static void overflow_beyond_the_guards(void)
{
    outrun_the_guards(20001);
    ABT_pool elsewhere = new_pool();
    new_stream(ABT_SCHED_BASIC, 1, &elsewhere);
    await_state(start_ult(overflow_briefly, elsewhere), ABT_THREAD_STATE_BLOCKED);
}

TEST(a_canary_reports_an_overflow_at_the_next_switch)
{
    char text[1024];
    int status = run_in_child(overflow_beyond_the_guards, text, sizeof text);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(strstr(text, "stack overflow") && strstr(text, "\"brief\""));
}

static struct sigaction displaced[2];

static void say(const char *text)
{
    CHECK(write(STDERR_FILENO, text, strlen(text)) > 0);
}

static void say_and_exit(UNUSED int signal)
{
    say("first");
    _exit(7);
}

static void say_and_call(int signal, siginfo_t *info, void *context)
{
    say("second ");
    displaced[0].sa_sigaction(signal, info, context);
}

/* The fault then happens again. */
static void say_and_step_aside(UNUSED int signal, UNUSED siginfo_t *info, UNUSED void *context)
{
    say("third ");
    sigaction(SIGSEGV, &displaced[1], NULL);
}

static void fault_behind_three_handlers(void)
{
    signal(SIGSEGV, say_and_exit);
    start();
    void (*later[])(int, siginfo_t *, void *) = {say_and_call, say_and_step_aside};
    for (int i = 0; i < 2; i++) {
        struct sigaction current, action = {.sa_sigaction = later[i], .sa_flags = SA_SIGINFO};
        OK(sigaction(SIGSEGV, &action, &displaced[i]));
        /* A new stream puts the overflow report back in front. */
        ABT_xstream stream = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
        OK(ABT_xstream_free(&stream));
        OK(sigaction(SIGSEGV, NULL, &current));
        CHECK(current.sa_sigaction != later[i]);
    }
    *(volatile char *)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

TEST(every_earlier_handler_of_a_fault_stays_in_the_chain)
{
    char text[256];
    int status = run_in_child(fault_behind_three_handlers, text, sizeof text);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    CHECK(strstr(text, "third second first"));
}

static char *tops[4];

static void note_top(void *place)
{
    ABT_thread self;
    size_t size;
    void *bottom;
    OK(ABT_thread_self(&self));
    OK(ABT_thread_get_stack(self, &bottom, &size));
    char *frame = __builtin_frame_address(0);
    CHECK(frame > (char *)bottom && frame < (char *)bottom + size);
    *(char **)place = (char *)bottom + size;
}

TEST(a_ult_that_ends_leaves_its_stack_to_the_next_if_that_wants_the_same_size)
{
    ABT_thread_attr large;
    ABT_pool pool = start();
    OK(ABT_thread_attr_create(&large));
    OK(ABT_thread_attr_set_stacksize(large, 1 << 20));
    for (int i = 0; i < 4; i++)
        OK(ABT_thread_create(pool, note_top, &tops[i], i < 2 ? ABT_THREAD_ATTR_NULL : large, NULL));
    OK(ABT_thread_yield());
    CHECK(tops[0] && tops[0] == tops[1] && tops[1] != tops[2] && tops[2] == tops[3]);
    OK(ABT_thread_attr_free(&large));
    OK(ABT_finalize());
}
