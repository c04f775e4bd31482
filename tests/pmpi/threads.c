/* A threaded program that knows nothing of Roving. Rank 0's threads wait in several kinds of call, and rank 1 answers
   them only once all but a few sleep. With an argument, collectives are among the calls. */
#include "sleepers.h"

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>

enum kind { RECV, WAIT, PROBE, SSEND, BCAST };
enum { MOST_CPUS = 64, MOST = (BCAST + 1) * (MOST_CPUS + 2), GO = MOST };

static int rank, kinds;
static MPI_Comm comms[MOST];
static atomic_int ids[MOST], wrong;

static void *take_part(void *argument)
{
    int lane = (intptr_t)argument, kind = lane % kinds, sender = kind == SSEND ? 0 : 1;
    int word = rank == sender ? lane : -1;
    MPI_Request request;
    ids[lane] = gettid();
    if (kind == BCAST) {
        MPI_Bcast(&word, 1, MPI_INT, sender, comms[lane]);
    } else if (rank == sender) {
        MPI_Ssend(&word, 1, MPI_INT, 1 - rank, lane, MPI_COMM_WORLD);
    } else if (kind == WAIT) {
        MPI_Irecv(&word, 1, MPI_INT, sender, lane, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        if (kind == PROBE)
            MPI_Probe(sender, lane, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, sender, lane, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    wrong += word != lane;
    return NULL;
}

int main(int count, char **arguments)
{
    int provided;
    cpu_set_t allowed;
    pthread_t threads[MOST];
    MPI_Init_thread(&count, &arguments, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sched_getaffinity(0, sizeof allowed, &allowed);
    /* One thread for each CPU may stay awake, so each kind has more than that. */
    int cpus = CPU_COUNT(&allowed) < MOST_CPUS ? CPU_COUNT(&allowed) : MOST_CPUS;
    kinds = count > 1 ? BCAST + 1 : BCAST;
    int lanes = kinds * (cpus + 2);
    for (int lane = BCAST; kinds > BCAST && lane < lanes; lane += kinds)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[lane]);

    if (rank == 0) {
        for (intptr_t lane = 0; lane < lanes; lane++)
            if (pthread_create(&threads[lane], NULL, take_part, (void *)lane) != 0)
                abort();
        await_sleepers(ids, lanes, lanes - cpus);
        MPI_Send(NULL, 0, MPI_INT, 1, GO, MPI_COMM_WORLD);
        for (int lane = 0; lane < lanes; lane++)
            pthread_join(threads[lane], NULL);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, GO, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (intptr_t lane = lanes - 1; lane >= 0; lane--)
            take_part((void *)lane);
    }
    MPI_Finalize();
    return wrong != 0;
}
