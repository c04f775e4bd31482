/* The helpers of rig.h. */

#include "rig.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

ABT_pool start(void)
{
    OK(ABT_init(0, NULL));
    return own_pool();
}

ABT_pool own_pool(void)
{
    ABT_pool pool;
    OK(ABT_self_get_last_pool(&pool));
    return pool;
}

ABT_pool new_pool(void)
{
    ABT_pool pool;
    OK(ABT_pool_create_basic(ABT_POOL_FIFO, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pool));
    return pool;
}

ABT_xstream new_stream(ABT_sched_predef rule, int count, ABT_pool *pools)
{
    ABT_xstream stream;
    OK(ABT_xstream_create_basic(rule, count, pools, ABT_SCHED_CONFIG_NULL, &stream));
    return stream;
}

ABT_thread spawn_in(ABT_pool pool, void (*body)(void *), void *arg)
{
    ABT_thread thread;
    OK(ABT_thread_create(pool, body, arg, ABT_THREAD_ATTR_NULL, &thread));
    return thread;
}

ABT_thread start_ult(void (*body)(void *), void *arg)
{
    return spawn_in(own_pool(), body, arg);
}

ABT_task start_tasklet(void (*body)(void *), void *arg)
{
    ABT_task tasklet;
    OK(ABT_task_create(own_pool(), body, arg, &tasklet));
    return tasklet;
}

ABT_thread_state state_of(ABT_thread thread)
{
    ABT_thread_state state;
    OK(ABT_thread_get_state(thread, &state));
    return state;
}

int own_rank(void)
{
    int rank;
    OK(ABT_self_get_xstream_rank(&rank));
    return rank;
}

void await_state(ABT_thread thread, ABT_thread_state state)
{
    while (state_of(thread) != state)
        OK(ABT_thread_yield());
}

static char notes[4096];

void note(const char *text)
{
    CHECK(strlen(notes) + strlen(text) < sizeof notes);
    strcat(notes, text);
}

void note_arg(void *text)
{
    note(text);
}

void yield_and_note(void *text)
{
    OK(ABT_thread_yield());
    note(text);
}

bool has_noted(const char *text)
{
    bool same = strcmp(notes, text) == 0;
    if (!same)
        fprintf(stderr, "noted \"%s\"\n", notes);
    notes[0] = 0;
    return same;
}

void do_nothing(UNUSED void *arg)
{
}

void count_up(void *counter)
{
    ++*(atomic_int *)counter;
}

void yield_until_set(void *flag)
{
    while (!*(atomic_int *)flag)
        OK(ABT_thread_yield());
}

void suspend_once(UNUSED void *arg)
{
    OK(ABT_self_suspend());
}

void join_arg(void *thread)
{
    OK(ABT_thread_join(thread));
}

double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

struct timespec seconds_from_now(double seconds)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long long nanoseconds = time.tv_sec * 1000000000LL + time.tv_nsec + (long long)(seconds * 1e9);
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

int run_in_child(void (*body)(void), char *text, size_t size)
{
    FILE *errors = tmpfile();
    CHECK(errors);
    pid_t child = fork();
    if (child == 0) {
        alarm(50);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(fileno(errors), STDERR_FILENO);
        body();
        _exit(0);
    }
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    rewind(errors);
    text[fread(text, 1, size - 1, errors)] = 0;
    fclose(errors);
    return status;
}
