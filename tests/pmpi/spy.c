/* See spy.h. As a library that is linked before MPI, it is what the interposer finds next. */
#include "spy.h"

#include <dlfcn.h>
#include <mpi.h>

struct spy spy;

#define SPY(name, note, parameters, ...)                                                                              \
    static int(*real_##name) parameters;                                                                              \
    __attribute__((constructor)) static void find_##name(void) { real_##name = dlsym(RTLD_NEXT, "PMPI_" #name); }     \
    int PMPI_##name parameters                                                                                        \
    {                                                                                                                 \
        note;                                                                                                         \
        return real_##name(__VA_ARGS__);                                                                              \
    }

static void run_hook(void (*hook)(void))
{
    if (hook)
        hook();
}

static void note_probe(int source, int tag)
{
    spy.probes++;
    spy.probes_of_any_source += source == MPI_ANY_SOURCE;
    spy.probes_of_any_tag += tag == MPI_ANY_TAG;
    run_hook(spy.in_probe);
}

static void note_split(void)
{
    spy.splits++;
    run_hook(spy.in_split);
}

SPY(Test, spy.tested++, (MPI_Request *request, int *flag, MPI_Status *status), request, flag, status)
SPY(Request_get_status, spy.tested++, (MPI_Request request, int *flag, MPI_Status *status), request, flag, status)
SPY(Testall, spy.tested += count, (int count, MPI_Request requests[], int *flag, MPI_Status statuses[]),
    count, requests, flag, statuses)
SPY(Testany, spy.tested += count, (int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status),
    count, requests, index, flag, status)
SPY(Testsome, spy.tested += count, (int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]),
    count, requests, done, indices, statuses)
SPY(Iprobe, note_probe(source, tag), (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status),
    source, tag, comm, flag, status)
SPY(Improbe, note_probe(source, tag),
    (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status),
    source, tag, comm, flag, message, status)
SPY(Irecv, spy.posted_receives++,
    (void *to, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *request),
    to, count, type, source, tag, comm, request)
SPY(Isend, spy.empty_sends += count == 0,
    (const void *from, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm, MPI_Request *request),
    from, count, type, destination, tag, comm, request)
SPY(Comm_split, note_split(), (MPI_Comm comm, int colour, int key, MPI_Comm *made),
    comm, colour, key, made)
SPY(Allreduce, spy.blocking_allreduces++,
    (const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
    from, to, count, type, op, comm)
SPY(Iallreduce, spy.nonblocking_allreduces++,
    (const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request),
    from, to, count, type, op, comm, request)
SPY(File_set_view, spy.views++,
    (MPI_File file, MPI_Offset start, MPI_Datatype element, MPI_Datatype layout, const char *form, MPI_Info info),
    file, start, element, layout, form, info)
