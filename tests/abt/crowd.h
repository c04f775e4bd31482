/* Runs one function in ULTs on two streams and in pthreads, all at once. */
#ifndef CROWD_H
#define CROWD_H

#include "rig.h"

/* Members 0 and 2 are ULTs on the primary stream, 1 and 3 on another, and the last two are pthreads. */
enum { CROWD_ULTS = 4, CROWD = 6 };

/* Starts a runtime, runs `body` for each member, and finalizes. */
void run_crowd(void (*body)(int member));

#endif
