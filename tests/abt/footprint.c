/* What the library takes from the system: CPU time, memory and threads. */

#include "rig.h"

#include <dirent.h>
#include <malloc.h>
#include <roving.h>
#include <unistd.h>

static void wait_for_ever(void *eventual)
{
    OK(ABT_eventual_wait(eventual, NULL));
}

static void wait_a_while(UNUSED void *arg)
{
    ABT_mutex_memory mutex = ABT_MUTEX_INITIALIZER;
    ABT_cond_memory cond = ABT_COND_INITIALIZER;
    struct timespec deadline = seconds_from_now(1);
    OK(ABT_mutex_lock((ABT_mutex)&mutex));
    EQUAL(ABT_cond_timedwait((ABT_cond)&cond, (ABT_mutex)&mutex, &deadline), ABT_ERR_COND_TIMEDOUT);
}

TEST(idle_schedulers_blocked_waiters_and_timed_waits_use_no_cpu)
{
    enum { RULES = ABT_SCHED_BASIC_WAIT + 1 };
    ABT_thread threads[RULES][3], none;
    ABT_eventual eventual;
    start();
    OK(ABT_eventual_create(0, &eventual));
    for (int rule = 0; rule < RULES; rule++) {
        ABT_pool pools[] = {new_pool(), new_pool()};
        new_stream(rule, 2, pools);
        threads[rule][0] = spawn_in(pools[0], wait_for_ever, eventual);
        threads[rule][1] = spawn_in(pools[1], join_arg, threads[rule][0]);
        threads[rule][2] = spawn_in(pools[0], wait_a_while, NULL);
    }
    double before = cpu_seconds();
    wait_a_while(NULL);
    ABT_pool empty = new_pool();
    OK(ABT_pool_pop_wait_thread(empty, &none, 0.3));
    /* Any one of them would use a second, were it to spin. */
    CHECK(cpu_seconds() - before < 0.1);
    OK(ABT_eventual_set(eventual, NULL, 0));
    for (int rule = 0; rule < RULES; rule++) {
        OK(ABT_thread_join_many(3, threads[rule]));
        OK(ABT_thread_free_many(3, threads[rule]));
    }
    OK(ABT_pool_free(&empty));
    OK(ABT_eventual_free(&eventual));
    OK(ABT_finalize());
}

static long pages(int field)
{
    long size[2];
    FILE *file = fopen("/proc/self/statm", "r");
    EQUAL(fscanf(file, "%ld %ld", &size[0], &size[1]), 2);
    fclose(file);
    return size[field];
}

static long resident_mib(void)
{
    return pages(1) * sysconf(_SC_PAGESIZE) >> 20;
}

/* Stacks and descriptors are taken on one stream and given back on another, with keys and pools that come and go. */
static void churn(ABT_pool remote, int rounds)
{
    static size_t size;
    ABT_thread_attr attr;
    OK(ABT_thread_attr_create(&attr));
    for (int round = 0; round < rounds; round++) {
        ABT_thread threads[50];
        ABT_key key;
        OK(ABT_key_create(NULL, &key));
        OK(ABT_key_set(key, &key));
        OK(ABT_thread_attr_set_stacksize(attr, 65536 + 4096 * size++));
        for (int i = 0; i < 50; i++) {
            OK(ABT_thread_create(remote, do_nothing, NULL, ABT_THREAD_ATTR_NULL, NULL));
            OK(ABT_thread_create(remote, suspend_once, NULL, i % 5 ? ABT_THREAD_ATTR_NULL : attr, &threads[i]));
            OK(ABT_thread_set_specific(threads[i], key, &key));
        }
        ABT_thread last = spawn_in(remote, do_nothing, NULL);
        OK(ABT_thread_free(&last));
        ABT_pool own = own_pool();
        for (int i = 0; i < 50; i++) {
            OK(ABT_thread_migrate_to_pool(threads[i], own));
            OK(ABT_thread_resume(threads[i]));
        }
        OK(ABT_thread_free_many(50, threads));
        OK(ABT_key_free(&key));
        ABT_pool pool = new_pool();
        OK(ABT_pool_free(&pool));
    }
    OK(ABT_thread_attr_free(&attr));
}

TEST(memory_stays_bounded_however_units_come_and_go)
{
    start();
    ABT_pool remote = new_pool();
    new_stream(ABT_SCHED_BASIC, 1, &remote);
    churn(remote, 200);
    long warm = resident_mib();
    churn(remote, 800);
    /* One page or one descriptor kept for each ULT would come to over 30 MiB. */
    CHECK(resident_mib() - warm < 12);
    OK(ABT_finalize());
}

static void dirty_a_mib(UNUSED void *arg)
{
    volatile char bytes[1 << 20];
    for (size_t i = 0; i < sizeof bytes; i += 1024)
        bytes[i] = 1;
    OK(ABT_thread_yield());
}

TEST(a_stream_keeps_no_more_free_stacks_than_the_variable_allows)
{
    ABT_thread threads[48];
    OK(setenv("ABT_THREAD_STACKSIZE", "2097152", 1));
    OK(setenv("ABT_MEM_MAX_NUM_STACKS", "4", 1));
    start();
    long before = resident_mib();
    for (int i = 0; i < 48; i++)
        threads[i] = start_ult(dirty_a_mib, NULL);
    OK(ABT_thread_yield());
    CHECK(resident_mib() - before > 40);
    OK(ABT_thread_free_many(48, threads));
    /* The rest go back to the kernel once they have lain unused for a while. */
    while (resident_mib() - before > 12)
        roving_sleep(0.05);
    OK(ABT_finalize());
}

static int os_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Leaves a stream and its units for the last ABT_finalize to finish. */
static void one_session(void)
{
    atomic_int count = 0;
    ABT_pool pool = start(), remote = new_pool();
    OK(ABT_init(0, NULL));
    new_stream(ABT_SCHED_BASIC, 1, &remote);
    for (int i = 0; i < 200; i++)
        OK(ABT_thread_create(i % 2 ? pool : remote, count_up, &count, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_finalize());
    OK(ABT_initialized());
    OK(ABT_finalize());
    EQUAL(ABT_initialized(), ABT_ERR_UNINITIALIZED);
    EQUAL(count, 200);
}

/* malloc counts the blocks in its per-thread cache as in use, so this fills that first. */
static size_t allocated_bytes(void)
{
    for (size_t size = 16; size <= 1040; size += 16) {
        void *volatile blocks[32];
        for (int i = 0; i < 32; i++)
            blocks[i] = malloc(size);
        for (int i = 0; i < 32; i++)
            free(blocks[i]);
    }
    return mallinfo2().uordblks;
}

TEST(the_last_finalize_leaves_nothing_behind_and_init_works_again)
{
    /* The C library keeps a thread's arena and stack for the next. */
    mallopt(M_ARENA_MAX, 1);
    for (int i = 0; i < 20; i++)
        one_session();
    long mapped = pages(0);
    size_t allocated = allocated_bytes();
    for (int i = 0; i < 100; i++)
        one_session();
    /* The smallest block, once a session, would be this much. */
    CHECK(allocated_bytes() < allocated + 100 * 32);
    CHECK(pages(0) - mapped < 100);
    /* The kernel lists a thread for a moment after it has been joined. */
    while (os_threads() > 1)
        roving_sleep(1e-3);
}
