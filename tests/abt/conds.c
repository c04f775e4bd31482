/* Condition variables. */

#include "locks.h"

static void take_turns(int member)
{
    ABT_mutex mutex = RECURSIVE;
    OK(ABT_mutex_lock(mutex));
    for (int round = 0; round < ROUNDS; round++) {
        while (counter % CROWD != member)
            OK(ABT_cond_wait(COND, mutex));
        counter++;
        OK(ABT_cond_broadcast(COND));
    }
    OK(ABT_mutex_unlock(mutex));
}

TEST(a_cond_passes_turns_between_ults_and_pthreads)
{
    run_crowd(take_turns);
    EQUAL(counter, CROWD * ROUNDS);
}

static void wait_once(void *cond)
{
    OK(ABT_mutex_lock(PLAIN));
    OK(ABT_cond_wait(cond, PLAIN));
    counter++;
    OK(ABT_mutex_unlock(PLAIN));
}

TEST(a_signal_wakes_one_and_a_cond_is_not_freed_under_the_rest)
{
    ABT_cond cond;
    OK(ABT_init(0, NULL));
    OK(ABT_cond_create(&cond));
    ABT_thread waiters[] = {start_ult(wait_once, cond), start_ult(wait_once, cond)};
    OK(ABT_thread_yield());
    OK(ABT_cond_signal(cond));
    OK(ABT_thread_free(&waiters[0]));
    EQUAL(counter, 1);
    EQUAL(ABT_cond_free(&cond), ABT_ERR_COND);
    OK(ABT_cond_signal(cond));
    OK(ABT_cond_free(&cond));
    OK(ABT_thread_free(&waiters[1]));
    OK(ABT_finalize());
}

static void time_out(int member)
{
    struct timespec deadline = seconds_from_now(member == 0 ? -1 : 0.5);
    OK(ABT_mutex_lock(PLAIN));
    EQUAL(ABT_cond_timedwait(COND, PLAIN, &deadline), ABT_ERR_COND_TIMEDOUT);
    CHECK(ABT_get_wtime() >= deadline.tv_sec + deadline.tv_nsec * 1e-9 - 1e-6);
    OK(ABT_mutex_unlock(PLAIN));
}

TEST(a_timed_wait_sleeps_and_returns_with_the_mutex)
{
    run_crowd(time_out);
    CHECK(cpu_seconds() < 0.2);
}

static void wait_once_and_report_the_pool(void *pool)
{
    OK(ABT_mutex_lock(PLAIN));
    OK(ABT_cond_wait(COND, PLAIN));
    OK(ABT_mutex_unlock(PLAIN));
    OK(ABT_self_get_last_pool(pool));
}

static size_t total_size(ABT_pool pool)
{
    size_t size;
    OK(ABT_pool_get_total_size(pool, &size));
    return size;
}

TEST(a_cond_waiter_is_counted_where_it_blocked_and_resumes_where_it_now_belongs)
{
    ABT_pool own = start(), other = new_pool();
    ABT_xstream stream = new_stream(ABT_SCHED_DEFAULT, 1, &other);
    for (int round = 0; round < ROUNDS; round++) {
        ABT_pool wanted = round % 3 ? own : other, reported;
        ABT_thread waiter = spawn_in(own, wait_once_and_report_the_pool, &reported);
        await_state(waiter, ABT_THREAD_STATE_BLOCKED);
        EQUAL(total_size(own), 1);
        OK(ABT_thread_set_associated_pool(waiter, wanted));
        OK(ABT_cond_signal(COND));
        OK(ABT_thread_free(&waiter));
        CHECK(reported == wanted);
        EQUAL(total_size(own), 0);
    }
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}
