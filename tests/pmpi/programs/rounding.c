/* A program with no ULTs. Its second thread rounds upward and keeps MPI advancing, while the first reduces. */
#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_bool is_over;

static void *keep_mpi_busy(void *unused)
{
    fesetround(FE_UPWARD);
    for (int is_found; !is_over;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &is_found, MPI_STATUS_IGNORE);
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
        MPI_Allreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        wrong += sum != 1;
    }
    is_over = 1;
    pthread_join(other, NULL);
    MPI_Finalize();
    return wrong != 0;
}
