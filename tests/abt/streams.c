/* Streams: their end and revival, and their binding to CPUs. */

#include "rig.h"

#include <roving.h>
#include <sched.h>

TEST(a_stream_outlasts_the_blocked_ults_of_its_own_pool)
{
    start();
    ABT_pool pool = new_pool();
    ABT_sched sched;
    ABT_xstream_state state;
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    ABT_thread thread = spawn_in(pool, suspend_once, NULL);
    await_state(thread, ABT_THREAD_STATE_BLOCKED);
    OK(ABT_xstream_get_main_sched(stream, &sched));
    OK(ABT_sched_finish(sched));
    roving_sleep(0.05);
    OK(ABT_xstream_get_state(stream, &state));
    EQUAL(state, ABT_XSTREAM_STATE_RUNNING);
    OK(ABT_thread_resume(thread));
    OK(ABT_xstream_free(&stream));
    EQUAL(state_of(thread), ABT_THREAD_STATE_TERMINATED);
    OK(ABT_thread_free(&thread));
    OK(ABT_finalize());
}

static void exit_stream(UNUSED void *arg)
{
    ABT_xstream_exit();
    note("never");
}

TEST(a_stream_that_exits_or_is_cancelled_keeps_its_units_for_its_revival)
{
    start();
    atomic_int flag = 0;
    ABT_pool pool = new_pool();
    ABT_thread threads[] = {spawn_in(pool, exit_stream, NULL), spawn_in(pool, yield_until_set, &flag)};
    ABT_xstream stream = new_stream(ABT_SCHED_BASIC, 1, &pool);
    OK(ABT_xstream_join(stream));
    EQUAL(state_of(threads[1]), ABT_THREAD_STATE_READY);
    OK(ABT_xstream_revive(stream));
    await_state(threads[1], ABT_THREAD_STATE_RUNNING);
    OK(ABT_xstream_cancel(stream));
    OK(ABT_xstream_join(stream));
    flag = 1;
    OK(ABT_xstream_revive(stream));
    OK(ABT_thread_free_many(2, threads));
    OK(ABT_xstream_free(&stream));
    NOTED("");
    OK(ABT_finalize());
}

static int cpus_of(ABT_xstream stream)
{
    int count;
    OK(ABT_xstream_get_affinity(stream, 0, NULL, &count));
    return count;
}

TEST(streams_are_bound_only_on_request_and_finalize_undoes_it)
{
    cpu_set_t before, after;
    ABT_xstream own;
    int cpu;
    OK(sched_getaffinity(0, sizeof before, &before));
    OK(unsetenv("ABT_SET_AFFINITY"));
    start();
    OK(ABT_xstream_self(&own));
    EQUAL(ABT_xstream_get_cpubind(own, &cpu), ABT_ERR_FEATURE_NA);
    EQUAL(ABT_xstream_get_affinity(own, 0, NULL, &cpu), ABT_ERR_FEATURE_NA);
    EQUAL(ABT_xstream_set_cpubind(own, -1), ABT_ERR_CPUID);
    OK(ABT_xstream_set_cpubind(own, sched_getcpu()));
    EQUAL(cpus_of(own), 1);
    OK(ABT_finalize());

    OK(setenv("ABT_SET_AFFINITY", "no", 1));
    start();
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_set_cpubind(own, sched_getcpu()));
    EQUAL(ABT_xstream_get_cpubind(own, &cpu), ABT_ERR_FEATURE_NA);
    OK(ABT_finalize());

    OK(setenv("ABT_SET_AFFINITY", "yes", 1));
    start();
    ABT_xstream other = new_stream(ABT_SCHED_DEFAULT, 0, NULL);
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_get_cpubind(own, &cpu));
    EQUAL(cpu, sched_getcpu());
    EQUAL(cpus_of(other), 1);
    OK(ABT_xstream_set_affinity(other, 0, NULL));
    EQUAL(ABT_xstream_get_cpubind(other, &cpu), ABT_ERR_FEATURE_NA);
    OK(ABT_xstream_free(&other));
    OK(ABT_finalize());
    OK(sched_getaffinity(0, sizeof after, &after));
    CHECK(CPU_EQUAL(&before, &after));
}

static void count_own_cpus(void *count)
{
    cpu_set_t cpus;
    OK(sched_getaffinity(0, sizeof cpus, &cpus));
    *(int *)count = CPU_COUNT(&cpus);
}

TEST(threads_that_a_bound_stream_starts_do_not_share_its_one_cpu)
{
    int all, of_service, of_offload, of_stream;
    roving_service *service;
    ABT_xstream own;
    count_own_cpus(&all);
    start();
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_set_cpubind(own, sched_getcpu()));
    OK(roving_service_spawn("counter", count_own_cpus, &of_service, &service));
    OK(roving_service_join(service));
    OK(roving_offload(count_own_cpus, &of_offload));
    ABT_pool pool = new_pool();
    new_stream(ABT_SCHED_BASIC, 1, &pool);
    OK(ABT_thread_free(&(ABT_thread){spawn_in(pool, count_own_cpus, &of_stream)}));
    EQUAL(of_service, all);
    EQUAL(of_offload, all);
    EQUAL(of_stream, all);
    OK(ABT_finalize());
}

TEST(misused_streams_schedulers_and_pools_give_their_error_codes)
{
    ABT_xstream own, stream, refused;
    ABT_sched sched;
    ABT_pool pool;
    EQUAL(ABT_xstream_create(ABT_SCHED_NULL, &stream), ABT_ERR_UNINITIALIZED);
    start();
    OK(ABT_xstream_self(&own));
    OK(ABT_xstream_create_with_rank(ABT_SCHED_NULL, 5, &stream));
    OK(ABT_xstream_get_main_sched(stream, &sched));
    EQUAL(ABT_xstream_create_with_rank(ABT_SCHED_NULL, 5, &refused), ABT_ERR_INV_XSTREAM_RANK);
    EQUAL(refused, ABT_XSTREAM_NULL);
    EQUAL(ABT_xstream_create(sched, &refused), ABT_ERR_INV_SCHED);
    EQUAL(ABT_xstream_set_rank(stream, 0), ABT_ERR_INV_XSTREAM_RANK);
    EQUAL(ABT_xstream_set_main_sched(stream, ABT_SCHED_NULL), ABT_ERR_XSTREAM_STATE);
    EQUAL(ABT_xstream_revive(stream), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_join(own), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_cancel(own), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_exit(), ABT_ERR_INV_XSTREAM);
    EQUAL(ABT_xstream_check_events(sched), ABT_ERR_INV_THREAD);
    EQUAL(ABT_xstream_get_main_pools(stream, -1, &pool), ABT_ERR_INV_ARG);
    EQUAL(ABT_sched_get_pools(sched, 1, 1, &pool), ABT_ERR_SCHED);
    EQUAL(ABT_sched_free(&sched), ABT_ERR_SCHED);
    EQUAL(ABT_sched_create_basic(99, 0, NULL, ABT_SCHED_CONFIG_NULL, &sched), ABT_ERR_INV_ARG);
    EQUAL(ABT_pool_create_basic(99, ABT_POOL_ACCESS_PRIV, ABT_TRUE, &pool), ABT_ERR_INV_POOL_KIND);
    EQUAL(ABT_pool_create_basic(ABT_POOL_FIFO, 99, ABT_TRUE, &pool), ABT_ERR_INV_POOL_ACCESS);
    EQUAL(ABT_pool_create(ABT_POOL_USER_DEF_NULL, ABT_POOL_CONFIG_NULL, &pool), ABT_ERR_INV_POOL_USER_DEF);
    OK(ABT_xstream_get_main_pools(stream, 1, &pool));
    EQUAL(ABT_pool_push(pool, ABT_UNIT_NULL), ABT_ERR_INV_UNIT);
    OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}
