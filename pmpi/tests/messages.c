/* Point-to-point calls, waits and tests. In each, a rank's first ULT needs the other rank's last. */
#include "cases.h"

#include <roving.h>
#include <signal.h>
#include <unistd.h>

#define LANES 2000
#define WORLD MPI_COMM_WORLD

static void send_and_receive(int lane)
{
    int got = -1;
    if (me == 0)
        MPI_Ssend(&lane, 1, MPI_INT, peer, lane, WORLD);
    MPI_Recv(&got, 1, MPI_INT, peer, lane, WORLD, MPI_STATUS_IGNORE);
    if (me == 1)
        MPI_Send(&lane, 1, MPI_INT, peer, lane, WORLD);
    CHECK(got == lane);
}

/* Too large for MPI to copy, so each send waits for a receive that the peer's other ULT posts. */
static void send_large(int lane)
{
    enum { COUNT = 1 << 18 };
    int *data = calloc(COUNT, sizeof *data);
    data[COUNT - 1] = me;
    if (lane == me)
        MPI_Send(data, COUNT, MPI_INT, peer, 0, WORLD);
    else
        MPI_Recv(data, COUNT, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(data[COUNT - 1] == lane);
    free(data);
}

static void exchange(int lane)
{
    int mine = 2 * lane + me, got = -1;
    if (lane % 2)
        MPI_Sendrecv(&mine, 1, MPI_INT, peer, lane, &got, 1, MPI_INT, peer, lane, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Sendrecv_replace((got = mine, &got), 1, MPI_INT, peer, lane, peer, lane, WORLD, MPI_STATUS_IGNORE);
    CHECK(got == 2 * lane + peer);
}

#if MPI_VERSION >= 4
static void exchange_with_large_counts(int lane)
{
    int got = -1;
    if (me == 0)
        MPI_Ssend_c(&lane, 1, MPI_INT, peer, lane, WORLD);
    else
        MPI_Recv_c(&got, 1, MPI_INT, peer, lane, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_c(&lane, 1, MPI_INT, peer, lane, &got, 1, MPI_INT, peer, lane, WORLD, MPI_STATUS_IGNORE);
    CHECK(got == lane);
}
#endif

CASE(twins)
{
    cross(LANES, send_and_receive);
    cross(2, send_large);
    cross(LANES, exchange);
#if MPI_VERSION >= 4
    cross(2, exchange_with_large_counts);
#endif
}

/* The ways of receiving: first those that block, and then those that a program spins on. */
enum { WAIT, WAITALL, WAITANY, WAITSOME, PROBE, MPROBE, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS, IPROBE, IMPROBE };
static int way;

static bool attempt(int lane, MPI_Request *request, MPI_Message *message)
{
    int found = 1, index;
    MPI_Status status;
    switch (way) {
    case WAIT: MPI_Wait(request, &status); break;
    case WAITALL: MPI_Waitall(1, request, &status); break;
    case WAITANY: MPI_Waitany(1, request, &index, &status); break;
    case WAITSOME: MPI_Waitsome(1, request, &found, &index, &status); break;
    case PROBE: MPI_Probe(peer, lane, WORLD, &status); break;
    case MPROBE: MPI_Mprobe(peer, lane, WORLD, message, &status); break;
    case TEST: MPI_Test(request, &found, &status); break;
    case TESTALL: MPI_Testall(1, request, &found, &status); break;
    case TESTANY: MPI_Testany(1, request, &index, &found, &status); break;
    case TESTSOME: MPI_Testsome(1, request, &found, &index, &status); break;
    case GET_STATUS: MPI_Request_get_status(*request, &found, &status); break;
    case IPROBE: MPI_Iprobe(peer, lane, WORLD, &found, &status); break;
    case IMPROBE: MPI_Improbe(peer, lane, WORLD, &found, message, &status); break;
    }
    CHECK(found ? status.MPI_TAG == lane : way >= TEST);
    return found;
}

static void receive_that_way(int lane)
{
    int got = -1;
    bool probes = way == PROBE || way == IPROBE, matches = way == MPROBE || way == IMPROBE;
    MPI_Request send, receive = MPI_REQUEST_NULL;
    MPI_Message message;
    MPI_Isend(&lane, 1, MPI_INT, peer, lane, WORLD, &send);
    if (!probes && !matches)
        MPI_Irecv(&got, 1, MPI_INT, peer, lane, WORLD, &receive);
    while (!attempt(lane, &receive, &message)) {}
    if (probes)
        MPI_Recv(&got, 1, MPI_INT, peer, lane, WORLD, MPI_STATUS_IGNORE);
    if (matches)
        MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK(got == lane);
}

CASE(polled)
{
    for (way = WAIT; way < TEST; way++)
        cross(LANES, receive_that_way);
}

CASE(spun)
{
    for (way = TEST; way <= IMPROBE; way++)
        cross(100, receive_that_way);
}

static void say_stuck(int signal)
{
    (void)signal;
    _exit(write(STDERR_FILENO, "stuck\n", 6) > 0 ? 3 : 4);
}

/* The control, to be run without the interposer. */
CASE(two_ults_for_two_seconds)
{
    MPI_Barrier(WORLD);
    signal(SIGALRM, say_stuck);
    alarm(2);
    cross(2, send_and_receive);
    alarm(0);
}

/* The third message is sent only after the wait has returned. */
CASE(a_failure_ends_a_wait_for_all)
{
    int data[3] = {0}, class;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (me == 1) {
        MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
        MPI_Send(data, 2, MPI_INT, 0, 1, WORLD);
        MPI_Barrier(WORLD);
        MPI_Send(&me, 1, MPI_INT, 0, 2, WORLD);
        return;
    }
    for (int tag = 0; tag < 3; tag++)
        MPI_Irecv(&data[tag], 1, MPI_INT, 1, tag, WORLD, &requests[tag]);
    MPI_Error_class(MPI_Waitall(3, requests, statuses), &class);
    CHECK(class == MPI_ERR_IN_STATUS);
    MPI_Error_class(statuses[1].MPI_ERROR, &class);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && class == MPI_ERR_TRUNCATE);
    CHECK(statuses[2].MPI_ERROR == MPI_ERR_PENDING);
    MPI_Barrier(WORLD);
    CHECK(MPI_Wait(&requests[2], MPI_STATUS_IGNORE) == MPI_SUCCESS && data[2] == 1);
}

static void wait_for_the_doomed(int lane)
{
    if (lane == 0)
        MPI_Barrier(WORLD);
    if (lane == 99)
        MPI_Send(&lane, 1, MPI_INT, 1, 0, WORLD);
    MPI_Recv(&lane, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_peer_is_killed)
{
    int lane;
    if (me == 0)
        cross(100, wait_for_the_doomed);
    MPI_Recv(&lane, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    fputs("killing\n", stderr);
    raise(SIGKILL);
}

/* Rank 1 does its part of the first three lanes only after rank 0's last lane has dumped them. */
static void wait_to_be_dumped(int lane)
{
    MPI_Request request;
    if (lane == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 5, WORLD, MPI_STATUS_IGNORE);
    if (lane == 1)
        MPI_Irecv(NULL, 0, MPI_INT, 1, 6, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (lane == 2)
        MPI_Barrier(WORLD);
    if (lane == 3) {
        for (int turn = 0; turn < 10; turn++)
            ABT_thread_yield();
        roving_dump(stdout);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    }
}

CASE(a_dump)
{
    if (me == 0) {
        cross(4, wait_to_be_dumped);
        return;
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int tag = 5; tag <= 6; tag++)
        MPI_Send(NULL, 0, MPI_INT, 0, tag, WORLD);
    MPI_Barrier(WORLD);
}

/* The world's errors stay fatal when another communicator's return. */
CASE(a_fatal_error)
{
    int data[2] = {0};
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
    fputs("truncating\n", stderr);
    if (me == 0)
        MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(data, 2, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
}
