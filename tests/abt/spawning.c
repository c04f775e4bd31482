/* The short interface of roving.h: start and stop, spawn and join, alone and beside abt.h. */

#include "rig.h"

#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <roving.h>

static atomic_int counter, flag;
static char text[1024];

static roving_ult *spawn(void (*body)(void *), void *arg)
{
    roving_ult *ult;
    OK(roving_spawn(body, arg, &ult));
    return ult;
}

static void run_many(int count, void (*body)(void *))
{
    roving_ult **ults = calloc(count, sizeof *ults);
    for (intptr_t i = 0; i < count; i++)
        ults[i] = spawn(body, (void *)i);
    for (int i = 0; i < count; i++)
        OK(roving_join(ults[i]));
    free(ults);
}

static void on_a_pthread(void *(*body)(void *))
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, body, NULL));
    OK(pthread_join(thread, NULL));
}

static void wait_for_flag(UNUSED void *arg)
{
    while (!flag)
        roving_yield();
}

static void add_under_lock(UNUSED void *arg)
{
    static ABT_mutex_memory lock = ABT_MUTEX_INITIALIZER;
    OK(ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock)));
    int seen = counter;
    roving_yield();
    counter = seen + 1;
    OK(ABT_mutex_unlock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock)));
}

TEST(a_thousand_ults_share_a_mutex_with_no_abt_init)
{
    OK(roving_start(2));
    run_many(1000, add_under_lock);
    EQUAL(counter, 1000);
    EQUAL(ABT_initialized(), ABT_ERR_UNINITIALIZED);
    OK(roving_stop());
}

static pthread_barrier_t meeting;

/* It holds its worker, so as many ULTs as the barrier counts need as many workers. */
static void meet(UNUSED void *arg)
{
    pthread_barrier_wait(&meeting);
}

TEST(the_worker_count_comes_from_the_argument_or_else_the_environment)
{
    setenv("ROVING_WORKERS", "3", 1);
    OK(pthread_barrier_init(&meeting, NULL, 3));
    OK(roving_start(0));
    run_many(3, meet);
    EQUAL(roving_start(2), EBUSY);
    OK(roving_start(3));
    OK(roving_stop());
    OK(roving_stop());

    OK(roving_start(1));
    EQUAL(roving_start(3), EBUSY);
    OK(roving_stop());
}

static void sleep_and_count(UNUSED void *arg)
{
    OK(roving_start(0));
    OK(roving_sleep(0.01));
    OK(roving_stop());
    counter++;
}

TEST(the_last_stop_waits_for_detached_ults)
{
    OK(roving_start(1));
    OK(roving_spawn(sleep_and_count, NULL, NULL));
    OK(roving_detach(spawn(sleep_and_count, NULL)));
    roving_ult *joined_late = spawn(sleep_and_count, NULL);
    OK(roving_stop());
    EQUAL(counter, 3);
    OK(roving_join(joined_late));
}

static void borrow_the_runtime(UNUSED void *arg)
{
    OK(roving_start(0));
    flag = 1;
    sleep_and_count(NULL);
    OK(roving_stop());
}

TEST(a_ults_own_start_does_not_keep_the_runtime_from_ending)
{
    OK(roving_start(1));
    OK(roving_spawn(borrow_the_runtime, NULL, NULL));
    wait_for_flag(NULL);
    OK(roving_stop());
    EQUAL(counter, 1);
    EQUAL(roving_spawn(do_nothing, NULL, NULL), EPERM);
}

/* The compiler may take pthread_self for a constant. */
__attribute__((noipa)) static pthread_t own_thread(void)
{
    return pthread_self();
}

static void keep_belongings(void *number)
{
    static const int modes[] = {FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST};
    int own = (intptr_t)number + 1000, mode = modes[own % 3];
    pthread_t first = own_thread();
    EQUAL(fegetround(), FE_DOWNWARD);
    OK(fesetround(mode));
    for (int i = 0; i < 20; i++) {
        errno = own;
        if (i % 2)
            roving_yield();
        else
            OK(roving_sleep(1e-4));
        EQUAL(errno, own);
        EQUAL(fegetround(), mode);
        CHECK(pthread_equal(own_thread(), first));
    }
}

TEST(a_spawned_ult_keeps_its_thread_its_errno_and_its_rounding_mode)
{
    OK(roving_start(3));
    OK(fesetround(FE_DOWNWARD));
    run_many(60, keep_belongings);
    EQUAL(fegetround(), FE_DOWNWARD);
    OK(roving_stop());
}

static void meet_with_own_mode(void *arg)
{
    EQUAL(fegetround(), FE_UPWARD);
    meet(arg);
}

TEST(the_first_ult_on_each_worker_has_its_spawners_rounding_mode)
{
    OK(pthread_barrier_init(&meeting, NULL, 3));
    OK(roving_start(3));
    OK(fesetround(FE_UPWARD));
    run_many(3, meet_with_own_mode);
    OK(roving_stop());
}

static void note_id(void *id)
{
    *(uintptr_t *)id = roving_self_id();
}

TEST(a_ults_id_is_its_handle_and_the_starter_keeps_its_own)
{
    uintptr_t before = roving_self_id(), id;
    OK(roving_start(1));
    roving_ult *ult = spawn(note_id, &id);
    uintptr_t handle = (uintptr_t)ult;
    OK(roving_join(ult));
    EQUAL(id, handle);
    CHECK(before != 0 && before != id);
    EQUAL(roving_self_id(), before);
    OK(roving_stop());
}

static void *spawn_and_set_flag(UNUSED void *arg)
{
    run_many(10, add_under_lock);
    flag = 1;
    return NULL;
}

TEST(a_pthread_spawns_and_joins)
{
    OK(roving_start(2));
    on_a_pthread(spawn_and_set_flag);
    EQUAL(counter, 10);
    OK(roving_stop());
}

static void misbehave(void *own_handle)
{
    EQUAL(roving_join(*(roving_ult **)own_handle), EDEADLK);
    EQUAL(roving_stop(), EPERM);
}

static void *stop_in_vain(UNUSED void *arg)
{
    EQUAL(roving_stop(), EPERM);
    return NULL;
}

static int stop_in_a_callback(void *sync)
{
    stop_in_vain(NULL);
    roving_wait_sync_complete(sync, 0);
    return 1;
}

static void misuse(void)
{
    roving_ult *ult = (roving_ult *)&ult;
    EQUAL(roving_spawn(do_nothing, NULL, &ult), EPERM);
    EQUAL(ult, NULL);
    EQUAL(roving_stop(), EPERM);
    EQUAL(roving_start(-1), EINVAL);
    EQUAL(roving_start(1 << 20), EINVAL);
    setenv("ROVING_WORKERS", "many", 1);
    EQUAL(roving_start(0), EINVAL);

    OK(roving_start(1));
    EQUAL(roving_spawn(NULL, NULL, &ult), EINVAL);
    EQUAL(roving_join(NULL), EINVAL);
    EQUAL(roving_detach(NULL), EINVAL);
    OK(roving_spawn(misbehave, &ult, &ult));
    OK(roving_join(ult));
    on_a_pthread(stop_in_vain);

    roving_wait_sync sync;
    roving_progress *progress = roving_progress_create(stop_in_a_callback, &sync);
    roving_wait_sync_init(&sync, 1);
    OK(roving_wait_sync_wait(&sync, progress));
    roving_wait_sync_destroy(&sync);
    roving_progress_free(progress);
    OK(roving_stop());
}

TEST(misuse_of_the_short_interface_is_refused_with_its_cause)
{
    EQUAL(run_in_child(misuse, text, sizeof text), 0);
    CHECK(strstr(text, "call roving_start first"));
    CHECK(strstr(text, "no roving_start to undo"));
    CHECK(strstr(text, "ROVING_WORKERS cannot be \"many\""));
    CHECK(strstr(text, "from inside a callback"));
}

static void spawn_from_abt(UNUSED void *arg)
{
    run_many(10, add_under_lock);
}

static void create_from_spawned(UNUSED void *arg)
{
    ABT_xstream stream;
    ABT_thread thread;
    OK(ABT_xstream_self(&stream));
    OK(ABT_thread_create_on_xstream(stream, spawn_from_abt, NULL, ABT_THREAD_ATTR_NULL, &thread));
    OK(ABT_thread_free(&thread));
}

/* ULTs of each kind make and join the other kind, on the first workers and on an added stream. */
static void mix_kinds(void)
{
    ABT_pool pool = new_pool();
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    ABT_thread thread = spawn_in(pool, spawn_from_abt, NULL);
    run_many(4, create_from_spawned);
    OK(ABT_thread_free(&thread));
    OK(ABT_xstream_free(&stream));
}

static void count_late(void *needs_abt)
{
    sleep_and_count(NULL);
    if (needs_abt)
        create_from_spawned(NULL);
}

static void use_both(bool starts_first, bool stops_first)
{
    counter = 0;
    OK(starts_first ? roving_start(2) : ABT_init(0, NULL));
    OK(starts_first ? ABT_init(0, NULL) : roving_start(0));
    mix_kinds();
    EQUAL(counter, 50);
    OK(stops_first ? roving_stop() : ABT_finalize());
    if (starts_first && stops_first) {
        EQUAL(ABT_finalize(), ABT_ERR_UNINITIALIZED);
        return;
    }
    OK(roving_spawn(count_late, starts_first ? NULL : &counter, NULL));
    OK(stops_first ? ABT_finalize() : roving_stop());
    EQUAL(counter, starts_first ? 51 : 61);
    EQUAL(ABT_initialized(), ABT_ERR_UNINITIALIZED);
}

TEST(roving_start_and_abt_init_mix_in_every_order)
{
    for (int order = 0; order < 4; order++)
        use_both(order & 1, order & 2);
}

TEST(a_runtime_from_abt_init_refuses_more_workers_and_a_stop_from_elsewhere)
{
    start();
    EQUAL(roving_start(2), EBUSY);
    OK(roving_start(1));
    OK(ABT_finalize());
    on_a_pthread(stop_in_vain);
    OK(roving_stop());
    EQUAL(ABT_initialized(), ABT_ERR_UNINITIALIZED);
}

TEST(a_stream_whose_ults_only_yield_still_runs_spawned_ones)
{
    pthread_t spawner;
    start();
    ABT_thread waiter = start_ult(wait_for_flag, NULL);
    OK(pthread_create(&spawner, NULL, spawn_and_set_flag, NULL));
    wait_for_flag(NULL);
    OK(ABT_thread_free(&waiter));
    OK(pthread_join(spawner, NULL));
    OK(ABT_finalize());
}

static void init_twice(void)
{
    for (int i = 0; i < 2; i++) {
        OK(ABT_init(0, NULL));
        OK(ABT_finalize());
    }
}

static void init_after_start(void)
{
    OK(roving_start(0));
    init_twice();
    OK(roving_stop());
}

static int warnings(const char *workers, void (*body)(void))
{
    int count = 0;
    setenv("ROVING_WORKERS", workers, 1);
    EQUAL(run_in_child(body, text, sizeof text), 0);
    for (const char *rest = text; (rest = strstr(rest, "ABT_init ignores ROVING_WORKERS")); rest++)
        count++;
    return count;
}

TEST(abt_init_says_once_that_it_ignores_the_worker_count)
{
    EQUAL(warnings("2", init_twice), 1);
    EQUAL(warnings("1", init_twice), 0);
    EQUAL(warnings("", init_twice), 0);
    EQUAL(warnings("2", init_after_start), 0);
}
