/* A program with no ULTs. Its second thread rounds upward and waits in MPI, while the first reduces. */
#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static pthread_t first;
static atomic_bool is_held_up;

/* Stands for the kernel taking a thread's CPU away. The second thread stops wherever it is, until the reduction has
 * begun. It then goes on while the first thread is stopped. */
static void hold_up(int signal)
{
    if (pthread_equal(pthread_self(), first)) {
        usleep(1500);
    } else {
        is_held_up = 1;
        usleep(200);
        pthread_kill(first, signal);
        usleep(1000);
    }
}

static void *keep_mpi_busy(void *unused)
{
    fesetround(FE_UPWARD);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return unused;
}

int main(void)
{
    int me, level, wrong = 0;
    pthread_t other;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    first = pthread_self();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = hold_up}, NULL);
    pthread_create(&other, NULL, keep_mpi_busy, NULL);
    for (int round = 0; round < 200; round++) {
        double part = me ? 1e-30 : 1, sum;
        /* Rank 0 has to wait, so either of its threads may be the one to compute. */
        MPI_Barrier(MPI_COMM_WORLD);
        usleep(me ? 900 : 100);
        if (me == 0) {
            is_held_up = 0;
            pthread_kill(other, SIGUSR1);
            while (!is_held_up)
                sched_yield();
        }
        MPI_Allreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        wrong += sum != 1;
    }
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    pthread_join(other, NULL);
    MPI_Finalize();
    if (wrong)
        fprintf(stderr, "rank %d: %d sums were rounded upward\n", me, wrong);
    return wrong != 0;
}
