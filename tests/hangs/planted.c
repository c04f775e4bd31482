/* `planted NAME` has the mistake of that name. planted.rs has the same ones, and `run` says what is to be found.
 * With -DPLAIN it is an MPI program with one thread, that knows nothing of Roving. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, word;
static const char *mistake;

struct receive {
    MPI_Comm comm;
    int source, tag;
};

static void receive(void *arg)
{
    struct receive *it = arg;
    MPI_Recv(&word, 1, MPI_INT, it->source, it->tag, it->comm, MPI_STATUS_IGNORE);
}

static void tell(MPI_Comm comm, int destination, int tag) { MPI_Send(&rank, 1, MPI_INT, destination, tag, comm); }

static int is(const char *name) { return strcmp(mistake, name) == 0; }

#ifdef PLAIN
static void listen(MPI_Comm comm, int source, int tag) { receive(&(struct receive){comm, source, tag}); }
#else
#include <roving.h>

static void listener(void *arg)
{
    roving_ult_set_name("listener");
    receive(arg);
}

static void listen(MPI_Comm comm, int source, int tag)
{
    roving_ult *ult;
    roving_spawn(listener, &(struct receive){comm, source, tag}, &ult);
    roving_join(ult);
}

/* If it is given anything, it also exchanges a message with the other rank in each beat. */
static void heartbeat(void *exchanges)
{
    for (;;) {
        roving_sleep(0.02);
        if (exchanges)
            MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 1, NULL, 0, MPI_INT, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    }
}

static void barrier(void *name)
{
    roving_ult_set_name(name);
    MPI_Barrier(WORLD);
}

/* No mistake: for a second, each rank's messages flow with no call having to wait, beside an idle listener. */
static void flow(void)
{
    roving_ult *idle;
    struct receive release = {MPI_COMM_SELF, 0, 9};
    roving_spawn(listener, &release, &idle);
    for (double end = MPI_Wtime() + 1; MPI_Wtime() < end; roving_yield())
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    tell(MPI_COMM_SELF, 0, 9);
    roving_join(idle);
}

static void plant_ults(void)
{
    roving_ult *east, *west;
    if (is("flow"))
        flow();
    if (is("cycle") || is("heartbeat"))
        roving_spawn(heartbeat, is("heartbeat") ? &word : NULL, NULL);
    if (is("overlap") && rank == 0) {
        roving_spawn(barrier, "east", &east);
        roving_spawn(barrier, "west", &west);
        roving_join(east);
    }
}
#endif

static void plant(void)
{
    MPI_Comm comms[2];
    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    int words[2];
    if (is("cycle") || is("heartbeat")) {
        listen(WORLD, (rank + 1) % size, 5);
    } else if (is("tag")) {
        MPI_Comm_split(WORLD, 0, -rank, comms);
        rank == 0 ? tell(*comms, 0, 7) : listen(*comms, 1, 8);
    } else if (is("source") || is("destination")) {
        if (rank == 0)
            tell(WORLD, is("source") ? 1 : 2, 8);
        else if (rank == 1)
            listen(WORLD, is("source") ? 2 : 0, 8);
        MPI_Barrier(WORLD);
    } else if (is("late")) {
        while (rank == 2)
            pause();
        rank == 0 ? tell(WORLD, 1, 8) : listen(WORLD, 2, 8);
        MPI_Barrier(WORLD);
    } else if (is("communicator")) {
        MPI_Comm_dup(WORLD, comms);
        MPI_Comm_set_name(*comms, "halo \"x\"\n");
        rank == 0 ? tell(WORLD, 1, 8) : listen(*comms, 0, 8);
    } else if (is("intercommunicator")) {
        MPI_Comm_split(WORLD, rank == 0, 0, comms);
        MPI_Intercomm_create(*comms, 0, WORLD, rank == 0, 3, &comms[1]);
        if (rank < 2)
            rank == 0 ? listen(comms[1], 0, 8) : tell(comms[1], 0, 7);
    } else if (is("orders")) {
        if (rank == 1)
            MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
        MPI_Barrier(WORLD);
    } else if (is("crossed")) {
        MPI_Comm_dup(WORLD, &comms[0]);
        MPI_Comm_dup(WORLD, &comms[1]);
        MPI_Barrier(comms[rank]);
        MPI_Barrier(comms[1 - rank]);
    } else if (is("ended") || is("silent") || is("none")) {
        while (rank == 2 && is("silent"))
            pause();
        if (rank != 2 || is("none"))
            MPI_Barrier(WORLD);
    } else if (is("exit")) {
        if (rank == 0)
            exit(0);
        listen(WORLD, 0, 8);
    } else if ((is("requests") || is("all")) && rank == 1) {
        MPI_Irecv(&words[0], 1, MPI_INT, 0, 8, WORLD, &requests[1]);
        requests[2] = MPI_REQUEST_NULL;
        if (is("requests"))
            MPI_Irecv(&words[1], 1, MPI_INT, 0, 9, WORLD, &requests[2]);
        MPI_Issend(&rank, 1, MPI_INT, 0, 10, WORLD, &requests[3]);
        is("all") ? MPI_Waitall(4, requests, MPI_STATUSES_IGNORE) : MPI_Waitany(4, requests, &word, MPI_STATUS_IGNORE);
    } else if (is("requests")) {
        tell(WORLD, 1, 7);
    }
}

int main(int argc, char **argv)
{
    mistake = argv[argc - 1];
#ifndef PLAIN
    roving_start(1);
#endif
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
#ifndef PLAIN
    plant_ults();
#endif
    plant();
#ifndef PLAIN
    /* In this order, a rank that waits in MPI_Finalize has no runtime. */
    roving_stop();
#endif
    return MPI_Finalize();
}
