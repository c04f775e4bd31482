/* Point-to-point calls, waits and tests. In each, a rank's first ULT needs the other rank's last. */
#include "cases.h"

#include <signal.h>
#include <unistd.h>

#define LANES 2000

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

/* Detaching waits for the peer to receive, which it does in its second ULT. */
static void detach_or_receive(int lane)
{
    enum { COUNT = 1 << 18 };
    static int data[COUNT], room[COUNT + MPI_BSEND_OVERHEAD];
    void *detached;
    int size;
    if (lane == me) {
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(data, COUNT, MPI_INT, peer, 0, WORLD);
        MPI_Buffer_detach(&detached, &size);
        CHECK(detached == room && size == sizeof room);
    } else {
        static int received[COUNT];
        MPI_Recv(received, COUNT, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASE(buffers)
{
    cross(2, detach_or_receive);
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
