/* The benchmark's threads: ULTs with WITH_ULTS, and pthreads without. */

#include "bench.h"

#include <stdatomic.h>

struct thread;
static void enter(struct thread *thread);

#ifdef WITH_ULTS

#include <abt.h>

typedef ABT_thread handle;
const bool has_ults = true;
static ABT_xstream *streams;
static ABT_pool *pools;
static ABT_barrier barrier;

void start_runtime(void)
{
    CHECK(ABT_init(0, NULL) == ABT_SUCCESS);
    streams = allocate(options.workers, sizeof *streams);
    pools = allocate(options.workers, sizeof *pools);
    ABT_xstream_self(&streams[0]);
    for (int index = 0; index < options.workers; index++) {
        if (index > 0)
            CHECK(ABT_xstream_create(ABT_SCHED_NULL, &streams[index]) == ABT_SUCCESS);
        ABT_xstream_get_main_pools(streams[index], 1, &pools[index]);
    }
}

void stop_runtime(void)
{
    for (int index = 1; index < options.workers; index++)
        ABT_xstream_free(&streams[index]);
    ABT_finalize();
}

static void entry(void *thread) { enter(thread); }

static void create(handle *created, struct thread *thread, int index)
{
    const ABT_pool pool = pools[index % options.workers];
    CHECK(ABT_thread_create(pool, entry, thread, ABT_THREAD_ATTR_NULL, created) == ABT_SUCCESS);
}

static void reap(handle thread) { ABT_thread_free(&thread); }
void yield(void) { ABT_self_yield(); }
void create_barrier(int count) { ABT_barrier_create(count, &barrier); }
void wait_at_barrier(void) { ABT_barrier_wait(barrier); }
void free_barrier(void) { ABT_barrier_free(&barrier); }

#else

#include <pthread.h>
#include <sched.h>

typedef pthread_t handle;
const bool has_ults = false;
static pthread_barrier_t barrier;

void start_runtime(void) {}
void stop_runtime(void) {}

static void *entry(void *thread)
{
    enter(thread);
    return NULL;
}

static void create(handle *created, struct thread *thread, int index)
{
    (void)index;
    CHECK(pthread_create(created, NULL, entry, thread) == 0);
}

static void reap(handle thread) { pthread_join(thread, NULL); }
void yield(void) { sched_yield(); }
void create_barrier(int count) { pthread_barrier_init(&barrier, NULL, count); }
void wait_at_barrier(void) { pthread_barrier_wait(&barrier); }
void free_barrier(void) { pthread_barrier_destroy(&barrier); }

#endif

struct threads {
    void (*body)(int index);
    int count;
    atomic_int started;
    struct thread {
        struct threads *all;
        handle handle;
    } each[];
};

static void enter(struct thread *thread)
{
    thread->all->started++;
    thread->all->body(thread - thread->all->each);
}

struct threads *spawn(int count, void (*body)(int index))
{
    struct threads *threads = allocate(1, sizeof *threads + count * sizeof *threads->each);
    threads->body = body;
    threads->count = count;
    for (int index = 0; index < count; index++) {
        threads->each[index].all = threads;
        create(&threads->each[index].handle, &threads->each[index], index);
    }
    while (threads->started < count)
        yield();
    return threads;
}

void join(struct threads *threads)
{
    for (int index = 0; index < threads->count; index++)
        reap(threads->each[index].handle);
    free(threads);
}
