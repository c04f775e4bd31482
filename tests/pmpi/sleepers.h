/* Asks the kernel which of the process's threads sleep. */
#ifndef SLEEPERS_H
#define SLEEPERS_H

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* How often the thread has gone to sleep, or -1 unless it sleeps now. */
static long sleeps_of(int thread)
{
    char line[256], state = 0;
    long sleeps = -1;
    snprintf(line, sizeof line, "/proc/self/task/%d/status", thread);
    FILE *status = fopen(line, "r");
    if (!status)
        return -1;
    while (fgets(line, sizeof line, status)) {
        sscanf(line, "State: %c", &state);
        sscanf(line, "voluntary_ctxt_switches: %ld", &sleeps);
    }
    fclose(status);
    return state == 'S' ? sleeps : -1;
}

/* Returns once `least` of these threads have slept through the same 50 ms, which one that naps or fights for a lock
   does not. The job's deadline bounds it. A thread that has not yet given its id has zero. */
static void await_sleepers(const atomic_int *threads, int count, int least)
{
    long before[count];
    for (int sleepers = 0; sleepers < least;) {
        for (int index = 0; index < count; index++)
            before[index] = sleeps_of(threads[index]);
        usleep(50000);
        sleepers = 0;
        for (int index = 0; index < count; index++)
            sleepers += before[index] >= 0 && sleeps_of(threads[index]) == before[index];
    }
}

#endif
