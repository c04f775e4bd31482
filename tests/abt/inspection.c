/* The tool interface and the info functions. */

#include "rig.h"

#include <dlfcn.h>
#include <pthread.h>
#include <roving.h>
#include <signal.h>
#include <unistd.h>

static ABT_thread primary;
static ABT_eventual eventual;

static void note_event(ABT_thread thread, UNUSED ABT_xstream stream, uint64_t event, ABT_tool_context context,
                       UNUSED void *arg)
{
    static const char *const names[] = {"create ", "join ",   "free ",  "revive ",  "run ",
                                        "finish ", "cancel ", "yield ", "suspend ", "resume "};
    if (thread == primary)
        return;
    note(names[__builtin_ctzll(event)]);
    if (event == ABT_TOOL_EVENT_THREAD_SUSPEND) {
        ABT_sync_event_type type;
        ABT_eventual object;
        int depth;
        OK(ABT_tool_query_thread(context, event, ABT_TOOL_QUERY_KIND_SYNC_OBJECT_TYPE, &type));
        OK(ABT_tool_query_thread(context, event, ABT_TOOL_QUERY_KIND_SYNC_OBJECT_HANDLE, &object));
        OK(ABT_tool_query_thread(context, event, ABT_TOOL_QUERY_KIND_STACK_DEPTH, &depth));
        EQUAL(type, ABT_SYNC_EVENT_TYPE_EVENTUAL);
        EQUAL(object, eventual);
        EQUAL(depth, 1);
        EQUAL(ABT_tool_query_thread(context, event, 99, &depth), ABT_ERR_INV_ARG);
    }
}

static void yield_and_wait(UNUSED void *arg)
{
    OK(ABT_thread_yield());
    OK(ABT_eventual_wait(eventual, NULL));
}

TEST(a_tool_hears_each_event_in_order_with_its_cause)
{
    ABT_pool pool = start();
    OK(ABT_thread_self(&primary));
    OK(ABT_eventual_create(0, &eventual));
    /* The scheduler is on its fast path by the time that the tool arrives. */
    for (int i = 0; i < 1000; i++)
        OK(ABT_thread_yield());
    OK(ABT_tool_register_thread_callback(note_event, ABT_TOOL_EVENT_THREAD_ALL, NULL));
    ABT_thread thread = spawn_in(pool, yield_and_wait, NULL);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(ABT_eventual_set(eventual, NULL, 0));
    OK(ABT_thread_join(thread));
    NOTED("create run yield run suspend resume run finish join ");
    OK(ABT_thread_revive(pool, do_nothing, NULL, &thread));
    OK(ABT_thread_cancel(thread));
    OK(ABT_thread_free(&thread));
    NOTED("revive cancel join free ");

    OK(ABT_tool_register_thread_callback(note_event, ABT_TOOL_EVENT_THREAD_FINISH, NULL));
    thread = start_tasklet(do_nothing, NULL);
    OK(ABT_task_free(&thread));
    NOTED("finish ");
    OK(ABT_finalize());
}

TEST(the_configuration_reports_features_and_variables)
{
    ABT_bool tool = ABT_TRUE, affinity = ABT_FALSE, unwinds = ABT_FALSE;
    size_t stack_size;
    EQUAL(ABT_info_query_config(ABT_INFO_QUERY_KIND_ENABLED_TOOL, &tool), ABT_ERR_UNINITIALIZED);
    OK(setenv("ABT_THREAD_STACKSIZE", "131072", 1));
    start();
    OK(ABT_info_query_config(ABT_INFO_QUERY_KIND_ENABLED_TOOL, &tool));
    OK(ABT_info_query_config(ABT_INFO_QUERY_KIND_ENABLED_AFFINITY, &affinity));
    OK(ABT_info_query_config(ABT_INFO_QUERY_KIND_DEFAULT_THREAD_STACKSIZE, &stack_size));
    OK(ABT_info_query_config(ABT_INFO_QUERY_KIND_ENABLED_STACK_UNWIND, &unwinds));
    CHECK(!tool && affinity && unwinds);
    EQUAL(stack_size, 131072);
    EQUAL(ABT_info_query_config(99, &tool), ABT_ERR_INV_QUERY_KIND);
    EQUAL(ABT_info_print_pool(stdout, ABT_POOL_NULL), ABT_ERR_INV_POOL);
    OK(ABT_finalize());

    OK(setenv("ROVING_TOOL_INTERFACE", "yes", 1));
    start();
    OK(ABT_info_query_config(ABT_INFO_QUERY_KIND_ENABLED_TOOL, &tool));
    CHECK(tool);
    OK(ABT_finalize());
}

TEST(the_library_leaves_no_error_for_dlerror)
{
    ABT_key key;
    dlerror();
    start();
    EQUAL(dlerror(), NULL);
    OK(ABT_key_create(NULL, &key));
    EQUAL(dlerror(), NULL);
    OK(ABT_key_free(&key));
    OK(ABT_finalize());
    EQUAL(dlerror(), NULL);
}

static FILE *dump;
static atomic_int dumps;

static void count_dump(ABT_bool timed_out, UNUSED void *arg)
{
    CHECK(!timed_out);
    dumps++;
}

static void trigger_dump(UNUSED int signal)
{
    ABT_info_trigger_print_all_thread_stacks(dump, -1, count_dump, NULL);
}

static void *signal_and_release(UNUSED void *arg)
{
    roving_sleep(0.1);
    kill(getpid(), SIGUSR1);
    while (!dumps)
        roving_sleep(1e-3);
    OK(ABT_eventual_set(eventual, NULL, 0));
    return NULL;
}

/* A sanitizer would keep the marker off the stack. */
__attribute__((no_sanitize_address)) static void wait_with_marker(UNUSED void *arg)
{
    volatile uint64_t marker = 0x1122334455667788;
    OK(roving_ult_set_name("stuck"));
    OK(ABT_eventual_wait(eventual, NULL));
    CHECK(marker);
}

TEST(a_signal_gets_a_dump_of_blocked_ults_from_sleeping_streams)
{
    char *text;
    size_t size;
    pthread_t sender;
    ABT_pool pool = start();
    ABT_xstream stream = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
    dump = open_memstream(&text, &size);
    signal(SIGUSR1, trigger_dump);
    OK(ABT_eventual_create(0, &eventual));
    ABT_thread thread = spawn_in(pool, wait_with_marker, NULL);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(pthread_create(&sender, NULL, signal_and_release, NULL));
    OK(ABT_thread_free(&thread));
    OK(pthread_join(sender, NULL));
    CHECK(strstr(text, "stuck") && strstr(text, "waits for") && strstr(text, "1122334455667788"));
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}

/* Leaves a word far below where its caller's stack will stand. */
__attribute__((noinline, no_sanitize_address)) static void leave_dead_word(void)
{
    volatile uint64_t words[4096];
    words[0] = 0x99aabbccddeeff00;
    CHECK(words[0]);
}

static void go_deep_and_wait(void *arg)
{
    leave_dead_word();
    wait_with_marker(arg);
}

static int occurrences(const char *text, const char *word)
{
    int count = 0;
    while ((text = strstr(text, word)))
        count++, text++;
    return count;
}

TEST(a_dump_reads_only_the_live_part_of_a_blocked_ults_stack)
{
    char *text;
    size_t size;
    ABT_thread threads[20];
    start();
    dump = open_memstream(&text, &size);
    OK(ABT_eventual_create(0, &eventual));
    for (int i = 0; i < 20; i++)
        threads[i] = start_ult(go_deep_and_wait, NULL);
    await_state(threads[19], ABT_THREAD_STATE_BLOCKED);
    for (trigger_dump(0); !dumps;)
        OK(ABT_thread_yield());
    EQUAL(occurrences(text, "go_deep_and_wait"), 20);
    CHECK(occurrences(text, "1122334455667788") >= 20 && !strstr(text, "99aabbccddeeff00"));
    OK(ABT_eventual_set(eventual, NULL, 0));
    OK(ABT_thread_free_many(20, threads));
    OK(ABT_finalize());
}
