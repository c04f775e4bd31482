/* Errors, a peer that dies, and what a dump says of calls that wait. */
#include "cases.h"

#include <roving.h>
#include <signal.h>
#include <unistd.h>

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

CASE(a_hang)
{
    MPI_Recv(NULL, 0, MPI_INT, peer, 3, WORLD, MPI_STATUS_IGNORE);
}

/* It keeps MPI advancing, and takes little CPU even without the interposer. */
CASE(an_idle_hang)
{
    for (int is_found = 0; !is_found; usleep(10000))
        MPI_Iprobe(peer, 3, WORLD, &is_found, MPI_STATUS_IGNORE);
}
