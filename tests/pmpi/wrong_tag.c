/* Rank 1 receives with a tag that was not sent. Once its watchdog has spoken, it asks rank 0 for the right one.
 * The watchdog has probed for the first message by then, which must still be there. */
#include <abt.h>
#include <mpi.h>
#include <roving.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SENT = 7, AWAITED = 8, RELEASE = 9 };

static char report[1 << 16];

static void listen(void *value)
{
    roving_ult_set_name("listener");
    MPI_Recv(value, 1, MPI_INT, 0, AWAITED, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* On an OS thread, so that no ULT makes progress meanwhile. */
static void await_report(void *log)
{
    /* A report that lacks the frame is shown in the end all the same. */
    for (int looks = 0; looks < 3000 && !strstr(report, "listen at"); looks++) {
        usleep(10000);
        if (pread(*(int *)log, report, sizeof report - 1, 0) < 0)
            return;
    }
}

int main(int argc, char **argv)
{
    int rank, value = 0;
    ABT_init(0, NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, SENT, MPI_COMM_WORLD);
        MPI_Recv(&value, 1, MPI_INT, 1, RELEASE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, 1, AWAITED, MPI_COMM_WORLD);
    } else {
        int log = memfd_create("stderr", 0), earlier = dup(2), received;
        ABT_pool pool;
        ABT_thread listener;
        dup2(log, 2);
        ABT_self_get_last_pool(&pool);
        ABT_thread_create(pool, listen, &received, ABT_THREAD_ATTR_NULL, &listener);
        roving_offload(await_report, &log);
        dup2(earlier, 2);
        fputs(report, stderr);
        MPI_Recv(&value, 1, MPI_INT, 0, SENT, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, 0, RELEASE, MPI_COMM_WORLD);
        ABT_thread_free(&listener);
    }
    MPI_Finalize();
    return ABT_finalize();
}
