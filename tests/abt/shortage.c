/* With the heap exhausted, making an object is an error, and everything that exists can still be used and freed. */

#include "rig.h"

#include <pthread.h>
#include <roving.h>
#include <sys/resource.h>

enum { MOST = 4096, SLEEPERS = 200 };

static void **hoard;
static struct rlimit limit;

/* Takes all that malloc has, and lets it get no more. */
static void exhaust(void)
{
    OK(getrlimit(RLIMIT_AS, &limit));
    OK(setrlimit(RLIMIT_AS, &(struct rlimit){1, limit.rlim_max}));
    for (size_t size = 1 << 16; size; size -= size > 1024 ? size / 2 : 8)
        for (void **block; (block = malloc(size)); hoard = block)
            *block = hoard;
}

static void relent(void)
{
    OK(setrlimit(RLIMIT_AS, &limit));
    for (void **next; hoard; hoard = next) {
        next = *hoard;
        free(hoard);
    }
}

static ABT_pool pool;

#define KIND(name, type, making)                                                                                      \
    static int make_##name(void *made) { return making; }                                                             \
    static int free_##name(void *made) { return ABT_##name##_free((type *)made); }

KIND(mutex, ABT_mutex, ABT_mutex_create(made))
KIND(cond, ABT_cond, ABT_cond_create(made))
KIND(eventual, ABT_eventual, ABT_eventual_create(8, made))
KIND(future, ABT_future, ABT_future_create(4, NULL, made))
KIND(barrier, ABT_barrier, ABT_barrier_create(2, made))
KIND(rwlock, ABT_rwlock, ABT_rwlock_create(made))
KIND(key, ABT_key, ABT_key_create(NULL, made))
KIND(timer, ABT_timer, ABT_timer_create(made))
KIND(thread_attr, ABT_thread_attr, ABT_thread_attr_create(made))
KIND(pool, ABT_pool, ABT_pool_create_basic(ABT_POOL_FIFO, ABT_POOL_ACCESS_MPMC, ABT_FALSE, made))
KIND(sched, ABT_sched, ABT_sched_create_basic(ABT_SCHED_PRIO, 0, NULL, ABT_SCHED_CONFIG_NULL, made))
KIND(thread, ABT_thread, ABT_thread_create(pool, do_nothing, NULL, ABT_THREAD_ATTR_NULL, made))
KIND(task, ABT_task, ABT_task_create(pool, do_nothing, NULL, made))
KIND(xstream, ABT_xstream, ABT_xstream_create(ABT_SCHED_NULL, made))

#define BOTH(name) {make_##name, free_##name}

TEST(each_kind_of_object_is_refused_without_memory_and_made_once_there_is_some)
{
    static const struct {
        int (*make)(void *), (*free)(void *);
    } kinds[] = {BOTH(mutex), BOTH(cond),  BOTH(eventual),    BOTH(future), BOTH(barrier), BOTH(rwlock), BOTH(key),
                 BOTH(timer), BOTH(sched), BOTH(thread_attr), BOTH(pool),   BOTH(thread),  BOTH(task),   BOTH(xstream)};
    static void *objects[MOST];
    pool = start();
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        int count = 0, code;
        exhaust();
        while ((code = kinds[kind].make(&objects[count])) == ABT_SUCCESS)
            CHECK(++count < MOST);
        EQUAL(code, ABT_ERR_MEM);
        while (count--)
            OK(kinds[kind].free(&objects[count]));
        relent();
        OK(kinds[kind].make(objects));
        OK(kinds[kind].free(objects));
    }
    OK(ABT_finalize());
}

static ABT_eventual eventual;
static ABT_rwlock rwlock;
static ABT_key key;

static void wait_and_work(void *count)
{
    OK(ABT_eventual_wait(eventual, NULL));
    OK(ABT_rwlock_rdlock(rwlock));
    OK(roving_sleep(1e-3));
    OK(ABT_rwlock_unlock(rwlock));
    int code = ABT_key_set(key, count);
    CHECK(code == ABT_SUCCESS || code == ABT_ERR_MEM);
    count_up(count);
}

TEST(units_wait_and_end_and_the_library_finalises_without_memory)
{
    static ABT_thread threads[SLEEPERS];
    atomic_int count = 0;
    ABT_pool pools[] = {start(), new_pool()};
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC_WAIT, 1, &pools[1]);
    OK(ABT_eventual_create(0, &eventual));
    OK(ABT_rwlock_create(&rwlock));
    OK(ABT_key_create(NULL, &key));
    for (int i = 0; i < SLEEPERS; i++)
        threads[i] = spawn_in(pools[i % 2], wait_and_work, &count);
    await_state(threads[1], ABT_THREAD_STATE_BLOCKED);

    exhaust();
    OK(ABT_eventual_set(eventual, NULL, 0));
    OK(ABT_thread_free_many(SLEEPERS, threads));
    EQUAL(count, SLEEPERS);
    OK(ABT_key_free(&key));
    OK(ABT_rwlock_free(&rwlock));
    OK(ABT_eventual_free(&eventual));
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}

static pthread_barrier_t is_blocked;

static void *free_ult(void *thread)
{
    pthread_barrier_wait(&is_blocked);
    exhaust();
    OK(ABT_thread_resume(*(ABT_thread *)thread));
    OK(ABT_thread_free(thread));
    return NULL;
}

static void suspend_and_sleep(UNUSED void *arg)
{
    OK(ABT_self_suspend());
    OK(roving_sleep(0.1));
}

TEST(a_pthread_waits_for_the_first_time_without_memory)
{
    pthread_t waiter;
    start();
    ABT_pool remote = new_pool();
    ABT_thread thread = spawn_in(remote, suspend_and_sleep, NULL);
    OK(pthread_barrier_init(&is_blocked, NULL, 2));
    OK(pthread_create(&waiter, NULL, free_ult, &thread));
    new_stream(ABT_SCHED_BASIC, 1, &remote);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    pthread_barrier_wait(&is_blocked);
    OK(pthread_join(waiter, NULL));
    OK(ABT_finalize());
}

TEST(starting_without_memory_is_an_error)
{
    exhaust();
    EQUAL(ABT_init(0, NULL), ABT_ERR_MEM);
    CHECK(roving_start(1) != 0);
    relent();
    start();
    OK(ABT_finalize());
}
