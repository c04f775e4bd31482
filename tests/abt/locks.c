/* Mutexes and rwlocks, and what a caller may not do with any lock. */

#include "locks.h"

#include <roving.h>
#include <unistd.h>

static ABT_rwlock rwlock;

/* Loses updates unless the caller has excluded the others. */
static void add_across_a_yield(void)
{
    int seen = counter;
    OK(ABT_thread_yield());
    counter = seen + 1;
}

static void count_under_plain(int member)
{
    int (*const locks[])(ABT_mutex) = {ABT_mutex_lock, ABT_mutex_lock_low, ABT_mutex_lock_high};
    int (*const unlocks[])(ABT_mutex) = {ABT_mutex_unlock, ABT_mutex_unlock_se, ABT_mutex_unlock_de};
    for (int round = 0; round < ROUNDS; round++) {
        OK(locks[member % 3](PLAIN));
        add_across_a_yield();
        OK(unlocks[round % 3](PLAIN));
    }
}

TEST(a_mutex_excludes_ults_and_pthreads)
{
    run_crowd(count_under_plain);
    EQUAL(counter, CROWD * ROUNDS);
}

static void count_under_recursive(int member)
{
    for (int round = 0; round < ROUNDS; round++) {
        OK(ABT_mutex_lock(RECURSIVE));
        OK(member % 2 ? ABT_mutex_trylock(RECURSIVE) : ABT_mutex_spinlock(RECURSIVE));
        OK(ABT_mutex_unlock(RECURSIVE));
        add_across_a_yield();
        OK(ABT_mutex_unlock(RECURSIVE));
    }
}

TEST(a_recursive_mutex_excludes_ults_of_one_stream_too)
{
    run_crowd(count_under_recursive);
    EQUAL(counter, CROWD * ROUNDS);
}

/* The first ULT on each stream polls under the lock, and never yields, until one that is queued behind it has run. */
static void poll_without_yielding(int member)
{
    for (bool done = member >= CROWD_ULTS; !done;) {
        OK(ABT_mutex_lock(PLAIN));
        counter += member >= 2;
        done = counter > 0;
        OK(ABT_mutex_unlock(PLAIN));
    }
}

TEST(ults_that_contend_for_a_mutex_let_others_run)
{
    run_crowd(poll_without_yielding);
    EQUAL(counter, 2);
}

static ABT_pool shared;

static void poll_beside_an_idle_stream(void *stream)
{
    *(ABT_xstream *)stream = new_stream(ABT_SCHED_DEFAULT, 1, &shared);
    poll_without_yielding(0);
}

TEST(a_ult_that_polls_under_a_mutex_lets_in_the_primary_ult_that_another_stream_sent_home)
{
    ABT_xstream stream;
    shared = start();
    ABT_thread poller = spawn_in(shared, poll_beside_an_idle_stream, &stream);
    OK(ABT_thread_yield());
    poll_without_yielding(2);
    OK(ABT_thread_free(&poller));
    EQUAL(counter, 1);
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}

static atomic_int ticks, primary_steps;

static void tick(UNUSED void *arg)
{
    ticks++;
}

/* Each waits for the other's steps under the lock, and neither yields. */
static void take_steps(int parity)
{
    for (bool is_done = false; !is_done;) {
        OK(ABT_mutex_lock(PLAIN));
        is_done = primary_steps >= 20;
        primary_steps += !is_done && primary_steps % 2 == parity;
        OK(ABT_mutex_unlock(PLAIN));
    }
}

static void step_beside_a_neighbour(void *own)
{
    new_stream(ABT_SCHED_DEFAULT, 1, &shared);
    ABT_thread neighbour = spawn_in(own, tick, NULL);
    take_steps(1);
    EQUAL(ticks, 0);
    OK(ABT_thread_free(&neighbour));
}

TEST(locking_a_free_mutex_runs_no_neighbour_even_while_the_primary_ult_needs_the_stream)
{
    ABT_xstream own;
    start();
    ABT_pool pools[] = {new_pool(), new_pool()};
    shared = pools[1];
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_set_main_sched_basic(own, ABT_SCHED_PRIO, 2, pools));
    OK(ABT_self_set_associated_pool(shared));
    ABT_thread stepper = spawn_in(pools[0], step_beside_a_neighbour, pools[0]);
    OK(ABT_thread_yield());
    take_steps(0);
    OK(ABT_thread_free(&stepper));
    EQUAL(ticks, 1);
    OK(ABT_finalize());
}

static void lock_inside_spinlock(void)
{
    OK(ABT_mutex_spinlock(RECURSIVE));
    OK(ABT_mutex_lock(PLAIN));
    OK(ABT_mutex_unlock(PLAIN));
    OK(ABT_mutex_unlock(RECURSIVE));
}

static void poll_under_both(UNUSED void *arg)
{
    new_stream(ABT_SCHED_DEFAULT, 1, &shared);
    for (; primary_steps == 0; ticks++) {
        OK(ABT_mutex_lock(PLAIN));
        OK(ABT_mutex_unlock(PLAIN));
        lock_inside_spinlock();
    }
}

TEST(the_primary_ult_and_a_poller_can_take_turns_while_they_hold_a_spinlock)
{
    shared = start();
    ABT_thread poller = spawn_in(shared, poll_under_both, NULL);
    OK(ABT_thread_yield());
    for (int goal = ticks + 1000; ticks < goal;)
        lock_inside_spinlock();
    primary_steps = 1;
    OK(ABT_thread_free(&poller));
    OK(ABT_finalize());
}

TEST(a_static_mutex_stays_in_its_memory_at_either_alignment)
{
    for (int offset = 1; offset <= 2; offset++) {
        _Alignas(8) int words[20];
        memset(words, 0x55, sizeof words);
        memcpy(&words[offset], &recursive_memory, sizeof recursive_memory);
        ABT_mutex mutex = ABT_MUTEX_MEMORY_GET_HANDLE(&words[offset]);
        for (int i = 0; i < 6; i++)
            OK(i < 3 ? ABT_mutex_lock(mutex) : ABT_mutex_unlock(mutex));
        EQUAL(ABT_mutex_unlock(mutex), ABT_ERR_MUTEX);
        CHECK(words[offset - 1] == 0x55555555 && words[offset] == 1 && words[offset + 16] == 0x55555555);
    }
}

TEST(a_mutex_can_be_held_across_init_and_finalize)
{
    for (int i = 0; i < 2; i++) {
        OK(ABT_mutex_lock(PLAIN));
        OK(ABT_mutex_lock(RECURSIVE));
        OK(i == 0 ? ABT_init(0, NULL) : ABT_finalize());
        EQUAL(ABT_mutex_trylock(PLAIN), ABT_ERR_MUTEX_LOCKED);
        OK(ABT_mutex_unlock(RECURSIVE));
        OK(ABT_mutex_unlock(PLAIN));
    }
}

TEST(a_mutex_takes_its_attributes_and_reports_them)
{
    ABT_mutex_attr attr;
    ABT_mutex mutex;
    ABT_bool answer;
    OK(ABT_mutex_attr_create(&attr));
    OK(ABT_mutex_attr_set_recursive(attr, ABT_TRUE));
    OK(ABT_mutex_create_with_attr(attr, &mutex));
    OK(ABT_mutex_attr_free(&attr));
    OK(ABT_mutex_lock(mutex));
    OK(ABT_mutex_trylock(mutex));
    OK(ABT_mutex_get_attr(mutex, &attr));
    OK(ABT_mutex_attr_get_recursive(attr, &answer));
    EQUAL(answer, ABT_TRUE);
    OK(ABT_mutex_equal(mutex, PLAIN, &answer));
    EQUAL(answer, ABT_FALSE);
    OK(ABT_mutex_attr_free(&attr));
    OK(ABT_mutex_free(&mutex));
    EQUAL(mutex, ABT_MUTEX_NULL);
}

static void count_one(UNUSED void *arg)
{
    counter++;
}

static void unlock_later(UNUSED void *arg)
{
    usleep(20000);
    OK(ABT_mutex_unlock(PLAIN));
}

TEST(a_spinlock_lets_no_other_ult_run)
{
    ABT_xstream other;
    OK(ABT_init(0, NULL));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &other));
    OK(ABT_mutex_lock(PLAIN));
    ABT_thread neighbour = start_ult(count_one, NULL);
    OK(ABT_thread_create_on_xstream(other, unlock_later, NULL, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_mutex_spinlock(PLAIN));
    EQUAL(counter, 0);
    OK(ABT_thread_free(&neighbour));
    OK(ABT_xstream_free(&other));
    OK(ABT_finalize());
}

static void unlock_then_yield(void)
{
    OK(ABT_mutex_lock(PLAIN));
    OK(ABT_mutex_unlock(PLAIN));
    OK(ABT_thread_yield());
}

/* How many unlocks and yields it takes until another ULT has run. */
static int yields_until_obeyed(const char *setting)
{
    atomic_int ran = 0;
    int yields = 0;
    OK(setenv("ROVING_SKIP_UNLOCK_YIELDS", setting, 1));
    ABT_pool pool = start();
    OK(ABT_thread_create(pool, count_up, &ran, ABT_THREAD_ATTR_NULL, NULL));
    for (; !ran; yields++)
        unlock_then_yield();

    unlock_then_yield();
    OK(ABT_thread_create(pool, count_up, &ran, ABT_THREAD_ATTR_NULL, NULL));
    OK(ABT_thread_yield());
    EQUAL(ran, 2);
    OK(ABT_finalize());
    return yields;
}

TEST(a_programs_yield_after_an_unlock_is_skipped_only_on_request_and_not_for_ever)
{
    EQUAL(yields_until_obeyed("auto"), 1);
    EQUAL(yields_until_obeyed("no"), 1);
    EQUAL(yields_until_obeyed("yes"), 128);
}

static void read_and_write(int member)
{
    for (int round = 0; round < ROUNDS; round++) {
        OK(ABT_rwlock_wrlock(rwlock));
        add_across_a_yield();
        OK(ABT_rwlock_unlock(rwlock));

        OK(ABT_rwlock_rdlock(rwlock));
        int seen = counter;
        OK(ABT_thread_yield());
        /* By now a writer is waiting, and a second read must not queue behind it. */
        if (member % 2) {
            OK(ABT_rwlock_rdlock(rwlock));
            OK(ABT_rwlock_unlock(rwlock));
        }
        EQUAL(counter, seen);
        OK(ABT_rwlock_unlock(rwlock));
    }
}

TEST(an_rwlock_keeps_writers_from_everybody)
{
    OK(ABT_rwlock_create(&rwlock));
    run_crowd(read_and_write);
    EQUAL(counter, CROWD * ROUNDS);
    OK(ABT_rwlock_free(&rwlock));
}

static void write_once(UNUSED void *arg)
{
    OK(ABT_rwlock_wrlock(rwlock));
    counter++;
    OK(ABT_rwlock_unlock(rwlock));
}

static void read_once(UNUSED void *arg)
{
    OK(ABT_rwlock_rdlock(rwlock));
    OK(ABT_rwlock_unlock(rwlock));
}

/* The reads of several such ULTs overlap. Each lasts longer than readers are held back at first, and nests another. */
static void read_until_written(void *lateness)
{
    OK(roving_sleep(1e-3 * (intptr_t)lateness));
    for (bool is_written = false; !is_written;) {
        OK(ABT_rwlock_rdlock(rwlock));
        OK(roving_sleep(6e-3));
        read_once(NULL);
        is_written = counter > 0;
        OK(ABT_rwlock_unlock(rwlock));
    }
}

TEST(readers_that_overlap_and_nest_let_a_writer_in)
{
    ABT_thread threads[4];
    start();
    OK(ABT_rwlock_create(&rwlock));
    for (intptr_t i = 0; i < 3; i++)
        threads[i] = start_ult(read_until_written, (void *)(2 * i));
    OK(roving_sleep(0.01));
    threads[3] = start_ult(write_once, NULL);
    OK(ABT_thread_free_many(4, threads));
    EQUAL(counter, 1);
    OK(ABT_rwlock_free(&rwlock));
    OK(ABT_finalize());
}

TEST(a_reader_may_wait_for_other_readers_while_a_writer_waits)
{
    start();
    OK(ABT_rwlock_create(&rwlock));
    OK(ABT_rwlock_rdlock(rwlock));
    ABT_thread writer = start_ult(write_once, NULL);
    await_state(writer, ABT_THREAD_STATE_BLOCKED);
    for (int i = 0; i < 1000; i++)
        OK(ABT_thread_free(&(ABT_thread){start_ult(read_once, NULL)}));
    EQUAL(counter, 0);
    OK(ABT_rwlock_unlock(rwlock));
    OK(ABT_thread_free(&writer));
    EQUAL(counter, 1);
    OK(ABT_rwlock_free(&rwlock));
    OK(ABT_finalize());
}

static void lock_in_a_tasklet(UNUSED void *arg)
{
    OK(ABT_mutex_lock(PLAIN));
    EQUAL(ABT_cond_wait(COND, PLAIN), ABT_ERR_COND);
    EQUAL(ABT_cond_timedwait(COND, PLAIN, &(struct timespec){0}), ABT_ERR_COND_TIMEDOUT);
    OK(ABT_mutex_unlock(PLAIN));
    EQUAL(ABT_rwlock_rdlock(rwlock), ABT_ERR_RWLOCK);
    EQUAL(ABT_rwlock_wrlock(rwlock), ABT_ERR_RWLOCK);
    counter++;
}

TEST(a_tasklet_may_lock_a_mutex_but_not_wait)
{
    OK(ABT_init(0, NULL));
    OK(ABT_rwlock_create(&rwlock));
    OK(ABT_task_free(&(ABT_task){start_tasklet(lock_in_a_tasklet, NULL)}));
    EQUAL(counter, 1);
    OK(ABT_rwlock_free(&rwlock));
    OK(ABT_finalize());
}

TEST(misused_locks_give_their_error_codes)
{
    EQUAL(ABT_mutex_lock(ABT_MUTEX_NULL), ABT_ERR_INV_MUTEX);
    EQUAL(ABT_mutex_unlock(NULL), ABT_ERR_INV_MUTEX);
    EQUAL(ABT_mutex_unlock(PLAIN), ABT_ERR_MUTEX);
    EQUAL(ABT_mutex_create(NULL), ABT_ERR_INV_ARG);
    EQUAL(ABT_mutex_attr_set_recursive(ABT_MUTEX_ATTR_NULL, ABT_TRUE), ABT_ERR_INV_MUTEX_ATTR);
    EQUAL(ABT_cond_signal(ABT_COND_NULL), ABT_ERR_INV_COND);
    EQUAL(ABT_cond_wait(COND, ABT_MUTEX_NULL), ABT_ERR_INV_MUTEX);
    EQUAL(ABT_cond_wait(COND, PLAIN), ABT_ERR_MUTEX);
    EQUAL(ABT_cond_timedwait(COND, PLAIN, NULL), ABT_ERR_INV_ARG);
    EQUAL(ABT_rwlock_rdlock(ABT_RWLOCK_NULL), ABT_ERR_INV_RWLOCK);
    OK(ABT_rwlock_create(&rwlock));
    EQUAL(ABT_rwlock_unlock(rwlock), ABT_ERR_RWLOCK);
    OK(ABT_rwlock_free(&rwlock));
}
