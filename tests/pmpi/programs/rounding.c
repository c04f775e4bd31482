/* A program with no ULTs. Its second thread rounds upward and waits in MPI, while the first reduces. */
#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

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
    pthread_create(&other, NULL, keep_mpi_busy, NULL);
    for (int round = 0; round < 200; round++) {
        double part = me ? 1e-30 : 1, sum;
        /* Rank 0 has to wait, so either of its threads may be the one to compute. */
        if (me == 1)
            usleep(1000);
        MPI_Allreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        wrong += sum != 1;
    }
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    pthread_join(other, NULL);
    MPI_Finalize();
    return wrong != 0;
}
