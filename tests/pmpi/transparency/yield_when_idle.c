/* Preloaded, this does for MPICH on UCX what `mpi_yield_when_idle` does for Open MPI: a poll that finds nothing gives up
 * the core. Otherwise each message costs a time slice once the ranks outnumber the cores. */
#include <dlfcn.h>
#include <sched.h>

typedef unsigned progress_function(void *);

unsigned ucp_worker_progress(void *worker)
{
    static progress_function *_Atomic next;
    if (!next)
        next = (progress_function *)dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = next(worker);
    if (events == 0)
        sched_yield();
    return events;
}
