/* See crowd.h. */
#include "crowd.h"

#include <stdint.h>

static ABT_thread members[CROWD];
static MPI_Comm crowd_comm;
static int crowd_source;

struct start {
    void (*body)(void *);
    void *argument;
    bool has_run;
};

static void note_and_run(void *argument)
{
    struct start *start = argument;
    start->has_run = true;
    start->body(start->argument);
}

ABT_thread spawn_and_run(void (*body)(void *), void *argument)
{
    struct start start = {body, argument, false};
    ABT_thread ult = spawn(note_and_run, &start);
    while (!start.has_run)
        ABT_thread_yield();
    return ult;
}

static void receive_own_tag(void *argument)
{
    int tag = (intptr_t)argument, word = 0;
    MPI_Status status;
    CHECK(MPI_Recv(&word, 1, MPI_INT, crowd_source, tag, crowd_comm, &status) == MPI_SUCCESS);
    CHECK(word == tag && status.MPI_TAG == tag);
    CHECK(crowd_source == MPI_ANY_SOURCE || status.MPI_SOURCE == crowd_source);
}

void gather_crowd(MPI_Comm comm, int source)
{
    crowd_comm = comm;
    crowd_source = source;
    for (intptr_t index = 0; index < CROWD; index++)
        members[index] = spawn_and_run(receive_own_tag, (void *)(CROWD_TAG + index));
}

void feed_crowd(MPI_Comm comm, int destination, int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm))
{
    for (int tag = CROWD_TAG + CROWD - 1; tag >= CROWD_TAG; tag--)
        CHECK(send(&tag, 1, MPI_INT, destination, tag, comm) == MPI_SUCCESS);
}

void join_crowd(void)
{
    CHECK(ABT_thread_free_many(CROWD, members) == ABT_SUCCESS);
}
