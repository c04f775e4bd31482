/* Stands between the interposer and the real MPI, by defining some of the PMPI_ calls, and counts them. */
#ifndef SPY_H
#define SPY_H

#include <stdatomic.h>

struct spy {
    /* Requests that have been tested, each time that they were. */
    atomic_long tested;
    atomic_long probes, probes_of_any_source, probes_of_any_tag;
    atomic_long posted_receives, empty_sends;
    /* Counted as they begin. */
    atomic_long splits, views, blocking_allreduces, nonblocking_allreduces;
    /* If set, these run at the start of each probe and of each MPI_Comm_split, on the thread that makes the call. */
    void (*_Atomic in_probe)(void), (*_Atomic in_split)(void);
};

extern struct spy spy;

#endif
