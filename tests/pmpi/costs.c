/* What waiting costs, counted in MPI calls and in sleeps. */
#include "crowd.h"
#include "spy.h"

#include <stdint.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MANY = 4000 };

static ABT_thread ults[MANY];

static void send_one_a_turn(void *unused)
{
    (void)unused;
    for (int index = 0; index < MANY; index++) {
        MPI_Send(&index, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        ABT_thread_yield();
    }
}

/* To test them all in every turn would be MANY / 2 tests for each. */
CASE(a_wait_for_all_does_not_test_every_request_in_every_turn)
{
    static MPI_Request requests[MANY];
    static int words[MANY];
    for (int index = 0; index < MANY; index++)
        MPI_Irecv(&words[index], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[index]);
    spy.tested = 0;
    ABT_thread sender = spawn(send_one_a_turn, NULL);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    ABT_thread_free(&sender);
    printf("%ld tests a request\n", spy.tested / MANY);
    CHECK(spy.tested > 0 && spy.tested / MANY < MANY / 16);
    CHECK(words[MANY - 1] == MANY - 1);
}

static void receive_tag(void *tag)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, (intptr_t)tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void block_many(void)
{
    for (intptr_t tag = 0; tag < MANY; tag++)
        ults[tag] = spawn_and_run(receive_tag, (void *)tag);
}

/* The stride has no factor in common with MANY. */
static void release_many_out_of_order(void)
{
    for (int turn = 0; turn < MANY; turn++) {
        int tag = turn * 1237 % MANY;
        MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
        ABT_thread_free(&ults[tag]);
    }
}

CASE(a_message_to_any_of_many_waiters_takes_few_calls)
{
    spy.posted_receives = 0;
    block_many();
    /* Afterwards each is posted too, once its message has been seen. */
    long posted = spy.posted_receives;
    spy.tested = spy.probes = 0;
    release_many_out_of_order();
    long looks = (spy.tested + spy.probes) / MANY;
    printf("%ld looks a message, %ld receives posted\n", looks, posted);
    CHECK(looks > 0 && looks < 100);
    CHECK(posted < MANY / 10);
}

CASE(every_receive_is_posted)
{
    spy.posted_receives = 0;
    gather_crowd(WORLD, me);
    CHECK(spy.posted_receives >= CROWD);
    feed_crowd(WORLD, me, MPI_Send);
    join_crowd();
}

static long thread_microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void compute(long microseconds)
{
    for (long end = thread_microseconds() + microseconds; thread_microseconds() < end;)
        continue;
}

/* As a probe is behind thousands of unreceived messages. */
static void be_slow(void)
{
    compute(200);
}

static void probe_and_receive(void *unused)
{
    (void)unused;
    MPI_Message message;
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
}

/* A probe costs as much as ten slices of the computation, so most turns must go without one. */
CASE(slow_probes_are_made_seldom_beside_a_ult_that_computes)
{
    enum { PROBERS = 200, SLICES = 2000 };
    for (int index = 0; index < PROBERS; index++)
        ults[index] = spawn_and_run(probe_and_receive, NULL);
    spy.probes = 0;
    spy.in_probe = be_slow;
    for (int slice = 0; slice < SLICES && spy.probes < SLICES; slice++) {
        compute(20);
        ABT_thread_yield();
    }
    spy.in_probe = NULL;
    printf("%ld probes\n", (long)spy.probes);
    CHECK(spy.probes > 0 && spy.probes < SLICES / 4);
    for (int index = 0; index < PROBERS; index++)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    ABT_thread_free_many(PROBERS, ults);
}

/* How often rank 0's worker sleeps while rank 1 is silent for 300 ms. To offer the core to others is no sleep. */
static long sleeps_in_a_long_wait(void)
{
    struct rusage before, after;
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, 0, NULL, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
    getrusage(RUSAGE_THREAD, &before);
    if (me == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        usleep(300000);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    getrusage(RUSAGE_THREAD, &after);
    printf("%ld sleeps\n", after.ru_nvcsw - before.ru_nvcsw);
    return after.ru_nvcsw - before.ru_nvcsw;
}

/* A peer's synchronous send or one-sided call would wait for the end of each sleep. */
CASE(a_waiting_rank_stays_awake)
{
    CHECK(sleeps_in_a_long_wait() < 15 || me == 1);
}

CASE(a_waiting_rank_naps)
{
    CHECK(sleeps_in_a_long_wait() >= 15 || me == 1);
}

static void flood(void *unused)
{
    MPI_Send(&unused, sizeof unused, MPI_BYTE, 1, 0, WORLD);
}

static void receive_flood(void)
{
    while (unlink(scratch_file(1)) != 0)
        usleep(1000);
    for (int index = 0; index < MANY; index++)
        MPI_Recv(&(void *){NULL}, sizeof(void *), MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Below MPI_THREAD_MULTIPLE the split holds rank 0's worker, and rank 1 joins it only once it has every message. */
CASE(sends_that_wait_for_their_turn_start_before_their_worker_is_held)
{
    MPI_Comm made;
    if (me == 0) {
        for (int index = 0; index < MANY; index++)
            ults[index] = spawn_and_run(flood, NULL);
        fclose(fopen(scratch_file(1), "w"));
    } else {
        receive_flood();
    }
    MPI_Comm_split(WORLD, 0, 0, &made);
    CHECK(me == 1 || ABT_thread_free_many(MANY, ults) == ABT_SUCCESS);
    MPI_Comm_free(&made);
}

static void send_to_the_last_rank(void *comm)
{
    int size;
    MPI_Comm_size(*(MPI_Comm *)comm, &size);
    MPI_Send(NULL, 0, MPI_INT, size - 1, 0, *(MPI_Comm *)comm);
}

/* On three ranks. Rank 1 stays out of MPI while its queue overflows. Rank 0 also sends to rank 2, in the world and in a
   pair where that has the number 1, and each such send must begin in its ULT's first turn. It must also end during the
   flood, except on MPICH 5, which has one queue for all peers. */
CASE(a_flooded_peer_holds_up_no_send_to_another)
{
    enum { BATCH = 500 };
    ABT_thread senders[MANY / BATCH][2];
    MPI_Comm comms[2] = {WORLD};
    MPI_Comm_split(WORLD, me == 1, me, &comms[1]);
    if (me == 0) {
        gather_crowd(WORLD, 0);
        for (int index = 0; index < MANY; index++) {
            ults[index] = spawn(flood, NULL);
            for (int comm = 0; comm < 2 && (index + 1) % BATCH == 0; comm++) {
                spy.empty_sends = 0;
                senders[index / BATCH][comm] = spawn_and_run(send_to_the_last_rank, &comms[comm]);
                CHECK(spy.empty_sends == 1);
                if (!FROM_MPICH_5)
                    ABT_thread_join(senders[index / BATCH][comm]);
            }
        }
        fclose(fopen(scratch_file(1), "w"));
        for (int batch = 0; batch < MANY / BATCH; batch++)
            ABT_thread_free_many(2, senders[batch]);
        ABT_thread_free_many(MANY, ults);
        feed_crowd(WORLD, 0, MPI_Send);
        join_crowd();
    } else if (me == 1) {
        receive_flood();
    } else {
        for (int index = 0; index < 2 * MANY / BATCH; index++)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, comms[index % 2], MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comms[1]);
}
