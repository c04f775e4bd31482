/* A crowd of ULTs that are blocked in MPI_Recv, large enough that Roving matches the receives that follow it itself. */
#ifndef CROWD_H
#define CROWD_H

#include "cases.h"

/* Each member has a tag of its own, from CROWD_TAG on, and expects that tag as its message. */
enum { CROWD = 40, CROWD_TAG = 1000 };

/* Blocks the members on the caller's stream. A rank has one crowd at a time. */
void gather_crowd(MPI_Comm comm, int source);

/* Sends each member its message with `send`, the last member first. */
void feed_crowd(MPI_Comm comm, int destination, int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm));

void join_crowd(void);

/* A ULT on the caller's stream that has run up to its first wait. */
ABT_thread spawn_and_run(void (*body)(void *), void *argument);

#endif
