/* What goes on beside a call that has no nonblocking twin, or that is not made by its twin. */
#include "crowd.h"
#include "sleepers.h"
#include "spy.h"

#include <pthread.h>
#include <sched.h>

static int reduce(MPI_Comm comm)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static void split(void *unused)
{
    (void)unused;
    MPI_Comm made;
    int size;
    MPI_Comm_split(WORLD, 0, 0, &made);
    MPI_Comm_size(made, &size);
    CHECK(size == 2);
    MPI_Comm_free(&made);
}

static void reduce_on(void *comm)
{
    CHECK(reduce(comm ? *(MPI_Comm *)comm : WORLD) == 2);
}

static void say_go(void *unused)
{
    (void)unused;
    MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
}

static void await_go(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static ABT_thread latecomer;

/* Once the blocking call has begun, sends its stream the ULT without which rank 1 never joins that call. */
static void *send_work_late(void *stream)
{
    while (spy.splits + spy.blocking_allreduces + spy.nonblocking_allreduces == 0)
        sched_yield();
    CHECK(ABT_thread_create_on_xstream(stream, say_go, NULL, ABT_THREAD_ATTR_NULL, &latecomer) == ABT_SUCCESS);
    return NULL;
}

static void with_each_call(void (*on_rank_0)(void (*call)(void *)))
{
    for (int turn = 0; turn < 2; turn++) {
        void (*call)(void *) = turn ? reduce_on : split;
        spy.splits = spy.blocking_allreduces = spy.nonblocking_allreduces = 0;
        if (me == 0) {
            on_rank_0(call);
        } else {
            await_go();
            call(NULL);
        }
    }
}

static void call_on_another_stream(void (*call)(void *))
{
    ABT_xstream stream;
    ABT_thread lone;
    ABT_xstream_create(ABT_SCHED_NULL, &stream);
    ABT_thread_create_on_xstream(stream, call, NULL, ABT_THREAD_ATTR_NULL, &lone);
    send_work_late(stream);
    ABT_thread_free(&lone);
    ABT_thread_free(&latecomer);
    ABT_xstream_free(&stream);
}

CASE(late_work_from_another_stream_runs_beside_a_lone_call)
{
    with_each_call(call_on_another_stream);
}

static void call_beside_a_pthread(void (*call)(void *))
{
    ABT_xstream stream;
    pthread_t foreign;
    ABT_self_get_xstream(&stream);
    CHECK(pthread_create(&foreign, NULL, send_work_late, stream) == 0);
    call(NULL);
    pthread_join(foreign, NULL);
    ABT_thread_free(&latecomer);
}

CASE(late_work_from_a_foreign_thread_runs_beside_a_lone_call)
{
    with_each_call(call_beside_a_pthread);
}

enum { QUEUED = 2 };

static atomic_int queued_ids[QUEUED];

static void queue_behind_the_split(void *id)
{
    int word = 0;
    while (spy.splits == 0)
        sched_yield();
    *(atomic_int *)id = gettid();
    MPI_Sendrecv((int[]){5}, 1, MPI_INT, 0, 0, &word, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(word == 5);
}

static void await_the_queue(void)
{
    await_sleepers(queued_ids, QUEUED, QUEUED);
}

/* For the level `serialized`. */
CASE(streams_that_wait_for_their_turn_sleep)
{
    ABT_xstream streams[QUEUED];
    ABT_thread ults[QUEUED];
    spy.splits = 0;
    spy.in_split = await_the_queue;
    for (int index = 0; index < QUEUED; index++) {
        ABT_xstream_create(ABT_SCHED_NULL, &streams[index]);
        ABT_thread_create_on_xstream(streams[index], queue_behind_the_split, &queued_ids[index], ABT_THREAD_ATTR_NULL,
                                     &ults[index]);
    }
    split(NULL);
    spy.in_split = NULL;
    for (int index = 0; index < QUEUED; index++) {
        ABT_thread_free(&ults[index]);
        ABT_xstream_free(&streams[index]);
    }
}

CASE(a_collective_is_made_by_its_twin)
{
    spy.blocking_allreduces = spy.nonblocking_allreduces = 0;
    reduce_on(NULL);
    CHECK(spy.blocking_allreduces == 0 && spy.nonblocking_allreduces == 1);
}

/* Twice, rank 0 has more of them under way than it has CPUs. Rank 1 makes one at a time. */
CASE(collectives_pile_up)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int count = CPU_COUNT(&allowed) + 2;
    MPI_Comm comms[count];
    ABT_thread ults[count];
    for (int index = 0; index < count; index++)
        MPI_Comm_dup(WORLD, &comms[index]);
    for (int round = 0; round < 2 && me == 0; round++) {
        spy.blocking_allreduces = spy.nonblocking_allreduces = 0;
        for (int index = 0; index < count; index++)
            ults[index] = spawn(reduce_on, &comms[index]);
        while (spy.blocking_allreduces + spy.nonblocking_allreduces < count)
            ABT_thread_yield();
        say_go(NULL);
        ABT_thread_free_many(count, ults);
    }
    for (int round = 0; round < 2 && me == 1; round++) {
        await_go();
        for (int index = 0; index < count; index++)
            reduce_on(&comms[index]);
    }
    for (int index = 0; index < count; index++)
        MPI_Comm_free(&comms[index]);
}

/* In a periodic dimension of one or two ranks both neighbours are the same rank, and some twins swap their blocks. */
CASE(a_periodic_neighbourhood_exchange_is_the_blocking_calls)
{
    int sent[4], ones[] = {1, 1, 1, 1}, places[] = {0, 1, 2, 3};
    MPI_Aint bytes[4];
    MPI_Datatype types[4];
    MPI_Comm torus;
    for (int block = 0; block < 4; block++) {
        sent[block] = 10 * me + block;
        bytes[block] = block * sizeof(int);
        types[block] = MPI_INT;
    }
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){1, 1}, 0, &torus);
    int expected[3][4] = {0}, got[3][4] = {0};
    STOCK(Neighbor_alltoall)(sent, 1, MPI_INT, expected[0], 1, MPI_INT, torus);
    STOCK(Neighbor_alltoallv)(sent, ones, places, MPI_INT, expected[1], ones, places, MPI_INT, torus);
    STOCK(Neighbor_alltoallw)(sent, ones, bytes, types, expected[2], ones, bytes, types, torus);
    MPI_Neighbor_alltoall(sent, 1, MPI_INT, got[0], 1, MPI_INT, torus);
    MPI_Neighbor_alltoallv(sent, ones, places, MPI_INT, got[1], ones, places, MPI_INT, torus);
    MPI_Neighbor_alltoallw(sent, ones, bytes, types, got[2], ones, bytes, types, torus);
    CHECK(memcmp(got, expected, sizeof got) == 0);
    MPI_Comm_free(&torus);
}
