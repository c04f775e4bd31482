/* A profiler of the usual kind. It also counts the calls that the interposer makes others of, which it must not see. */
#include <mpi.h>
#include <stdio.h>

static _Atomic int inits, exchanges, barriers, others;

#define COUNT(counter, name, parameters, ...)                                                                         \
    int MPI_##name parameters                                                                                         \
    {                                                                                                                 \
        counter++;                                                                                                    \
        return PMPI_##name(__VA_ARGS__);                                                                              \
    }

COUNT(inits, Init_thread, (int *count, char ***words, int wanted, int *given), count, words, wanted, given)
COUNT(exchanges, Sendrecv,
      (const void *from, int sent, MPI_Datatype sent_type, int destination, int sent_tag, void *to, int count,
       MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status),
      from, sent, sent_type, destination, sent_tag, to, count, type, source, tag, comm, status)
COUNT(barriers, Barrier, (MPI_Comm comm), comm)
COUNT(others, Ibarrier, (MPI_Comm comm, MPI_Request *request), comm, request)
COUNT(others, Test, (MPI_Request *request, int *flag, MPI_Status *status), request, flag, status)
COUNT(others, Isend,
      (const void *from, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm, MPI_Request *request),
      from, count, type, destination, tag, comm, request)

int MPI_Finalize(void)
{
    int me, counts[] = {inits, exchanges, barriers, others};
    PMPI_Comm_rank(MPI_COMM_WORLD, &me);
    PMPI_Allreduce(MPI_IN_PLACE, counts, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (me == 0)
        printf("%d inits, %d exchanges, %d barriers, %d others\n", counts[0], counts[1], counts[2], counts[3]);
    return PMPI_Finalize();
}
