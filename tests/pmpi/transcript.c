/* Prints what rank 0 sees of each call: its code, statuses, indices and error handlers. The text must be the same with
   the interposer and without. Other ULTs run beside the caller, so that no call is made in place. */
#include "cases.h"

#include <stdatomic.h>

enum { UNTOUCHED = -77, N = 4 };

static MPI_Comm comm;
static MPI_Status statuses[N];
static MPI_Request requests[N];
static int data[8], indices[N], number;
static char raised[256];
static atomic_bool is_over;

static int class_of(int code)
{
    if (code != UNTOUCHED)
        MPI_Error_class(code, &code);
    return code;
}

static void note_error(MPI_Comm *on, int *code, ...)
{
    const char *name = *on == comm ? "own" : *on == MPI_COMM_WORLD ? "world" : *on == MPI_COMM_SELF ? "self" : "other";
    snprintf(raised + strlen(raised), sizeof raised - strlen(raised), " %d on %s", class_of(*code), name);
}

static void reset(void)
{
    memset(statuses, 0, sizeof statuses);
    for (int index = 0; index < N; index++)
        indices[index] = statuses[index].MPI_SOURCE = statuses[index].MPI_TAG = statuses[index].MPI_ERROR = UNTOUCHED;
    number = UNTOUCHED;
    raised[0] = 0;
}

static void show(const char *call, int code, int status_count, bool has_envelope)
{
    if (me != 0)
        return;
    printf("%s: code %d, raised [%s], number %d, index %d, data %d %d", call, class_of(code), raised, number,
           indices[0], data[0], data[1]);
    for (int index = 0; index < status_count; index++) {
        const MPI_Status *status = &statuses[index];
        int count, is_cancelled;
        MPI_Get_count(status, MPI_INT, &count);
        MPI_Test_cancelled(status, &is_cancelled);
        if (has_envelope)
            printf("; from %d, tag %d, error %d, cancelled %d, request %s", status->MPI_SOURCE, status->MPI_TAG,
                   class_of(status->MPI_ERROR), is_cancelled, requests[index] == MPI_REQUEST_NULL ? "null" : "kept");
        printf(", count %d", count);
    }
    putchar('\n');
}

#define SHOW(status_count, call) (reset(), show(#call, call, status_count, true))
#define SHOW_COUNT(call) (reset(), show(#call, call, 1, false))

/* Has rank 1 send a message with each tag, as long as its digit in `lengths` says, or none for a dash. Rank 0 does
   not look at the network meanwhile, so they arrive during its next call. */
static void order(const char *lengths)
{
    MPI_Request request;
    MPI_Isend(lengths, strlen(lengths) + 1, MPI_CHAR, 1, 99, comm, &request);
    MPI_Request_free(&request);
}

static void serve(void)
{
    char lengths[16];
    for (int sent = 0;; sent++) {
        MPI_Recv(lengths, sizeof lengths, MPI_CHAR, 0, 99, comm, MPI_STATUS_IGNORE);
        if (!lengths[0])
            return;
        for (int tag = 0; lengths[tag]; tag++)
            if (lengths[tag] != '-')
                MPI_Send((int[]){sent, tag, 2, 3}, lengths[tag] - '0', MPI_INT, 0, tag, comm);
    }
}

static void post(int count)
{
    for (int tag = 0; tag < count; tag++)
        MPI_Irecv(&data[2 * tag], 2, MPI_INT, 1, tag, comm, &requests[tag]);
}

static void receives(void)
{
    MPI_Message message;
    order("21024");
    SHOW(1, MPI_Recv(data, 2, MPI_INT, 1, 0, comm, statuses));
    SHOW(1, MPI_Recv(data, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, statuses));
    SHOW(1, MPI_Probe(MPI_ANY_SOURCE, 2, comm, statuses));
    SHOW(0, MPI_Recv(NULL, 0, MPI_INT, 1, 2, comm, MPI_STATUS_IGNORE));
    SHOW(1, MPI_Mprobe(1, MPI_ANY_TAG, comm, &message, statuses));
    SHOW(1, MPI_Mrecv(data, 2, MPI_INT, &message, statuses));
    SHOW(1, MPI_Recv(data, 2, MPI_INT, 1, 4, comm, statuses));

    SHOW(1, MPI_Recv(data, 2, MPI_INT, MPI_PROC_NULL, 0, comm, statuses));
    SHOW(1, MPI_Probe(MPI_PROC_NULL, 0, comm, statuses));
    SHOW(1, MPI_Mprobe(MPI_PROC_NULL, 0, comm, &message, statuses));
    SHOW(1, MPI_Mrecv(data, 2, MPI_INT, &message, statuses));
    SHOW(0, MPI_Ssend(data, 2, MPI_INT, MPI_PROC_NULL, 0, comm));

    SHOW(1, MPI_Recv(data, -1, MPI_INT, 1, 0, comm, statuses));
    SHOW(1, MPI_Recv(data, 1, MPI_INT, 7, 0, comm, statuses));
    SHOW(1, MPI_Recv(data, 1, MPI_DATATYPE_NULL, 1, 0, comm, statuses));
    SHOW(1, MPI_Probe(7, 0, comm, statuses));
    SHOW(1, MPI_Mprobe(1, -9, comm, &message, statuses));
    SHOW(0, MPI_Send(data, 1, MPI_INT, 1, -9, comm));
    SHOW(0, MPI_Rsend(data, 1, MPI_INT, 7, 0, comm));
}

static void exchanges(void)
{
    const int nobody = MPI_PROC_NULL;
    int out[4] = {5, 6, 7, 8};
    MPI_Datatype every_other;
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    order("2242");
    SHOW(1, MPI_Sendrecv(out, 1, MPI_INT, nobody, 0, data, 2, MPI_INT, 1, 0, comm, statuses));
    SHOW(1, MPI_Sendrecv(out, 1, MPI_INT, 7, 0, data, 2, MPI_INT, 1, 1, comm, statuses));
    SHOW(1, MPI_Sendrecv(out, 1, MPI_INT, 0, 0, data, 2, MPI_INT, 7, 1, comm, statuses));
    SHOW(1, MPI_Sendrecv_replace(data, 2, MPI_INT, nobody, 0, 1, MPI_ANY_TAG, comm, statuses));
    SHOW(1, MPI_Sendrecv(out, 1, MPI_INT, nobody, 0, data, 2, MPI_INT, 1, 2, comm, statuses));
    SHOW(1, MPI_Sendrecv_replace(data, -1, MPI_INT, 0, 0, 1, 3, comm, statuses));
    SHOW(1, MPI_Sendrecv_replace(data, 1, every_other, nobody, 0, 1, 3, comm, statuses));
    SHOW(1, MPI_Sendrecv(out, 1, every_other, 0, 8, data, 2, MPI_INT, 0, MPI_ANY_TAG, comm, statuses));
    SHOW(1, MPI_Sendrecv_replace(data, 1, every_other, 0, 8, 0, 8, comm, statuses));
    SHOW(1, MPI_Sendrecv_replace(NULL, 0, MPI_INT, 0, 8, 0, 8, comm, statuses));
    SHOW(1, MPI_Sendrecv(out, 1, MPI_INT, nobody, 0, data, 2, MPI_INT, nobody, 0, comm, statuses));
    MPI_Type_free(&every_other);
}

static void waits(void)
{
    SHOW(1, MPI_Wait(requests, statuses));
    SHOW(2, MPI_Waitall(2, requests, statuses));
    SHOW(0, MPI_Waitall(0, requests, statuses));
    SHOW(1, MPI_Waitany(2, requests, &number, statuses));
    SHOW(1, MPI_Waitsome(2, requests, &number, indices, statuses));
#ifndef MPI_ABI_VERSION
    /* MPICH's library for the standard ABI crashes in this. */
    SHOW(0, MPI_Waitany(-1, requests, &number, statuses));
#endif

    post(3), order("-1");
    SHOW(1, MPI_Waitany(N, requests, &number, statuses));
    order("--2");
    SHOW(1, MPI_Waitsome(N, requests, &number, indices, statuses));
    MPI_Cancel(requests);
    reset(), MPI_Wait(requests, statuses), MPI_Test_cancelled(statuses, &number), show("cancelled", 0, 0, true);

    /* An ordinary request, a persistent one that is started, one that is not, and a null one. */
    post(1);
    MPI_Recv_init(&data[2], 2, MPI_INT, 1, 1, comm, &requests[1]);
    MPI_Recv_init(&data[4], 2, MPI_INT, 1, 2, comm, &requests[2]);
    MPI_Start(&requests[1]), order("12");
    SHOW(N, MPI_Waitall(N, requests, statuses));
    SHOW(1, MPI_Wait(&requests[1], statuses));
    SHOW(1, MPI_Waitany(N, requests, &number, statuses));
    MPI_Start(&requests[2]), order("--1");
    SHOW(N, MPI_Waitall(N, requests, MPI_STATUSES_IGNORE));
    MPI_Request_free(&requests[1]), MPI_Request_free(&requests[2]);
}

static void failing_waits(void)
{
    post(1), order("4");
    SHOW(1, MPI_Wait(requests, statuses));
    post(1), order("4");
    SHOW(1, MPI_Waitany(N, requests, &number, statuses));
    post(1), order("4");
    SHOW(1, MPI_Waitsome(N, requests, &number, indices, statuses));
    for (int ignores = 0; ignores < 2; ignores++) {
        /* MPICH goes on waiting for the third after the second has failed. Open MPI does not. */
#ifdef MPICH
        const char *first = "142", *then = "-";
#else
        const char *first = "14", *then = "--2";
#endif
        post(3), order(first);
        SHOW(3, MPI_Waitall(3, requests, ignores ? MPI_STATUSES_IGNORE : statuses));
        order(then);
        SHOW(3, MPI_Waitall(3, requests, statuses));
    }
}

static void on_both_ranks(void)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Comm made;
    MPI_File file;
    SHOW(0, MPI_Allreduce(&peer, data, 1, MPI_INT, MPI_SUM, comm));
    SHOW(0, MPI_Allreduce(&peer, data, 1, MPI_INT, MPI_OP_NULL, comm));
    SHOW(0, MPI_Bcast(data, 1, MPI_INT, 7, comm));
    SHOW(0, MPI_Gather(&peer, -1, MPI_INT, data, 1, MPI_INT, 0, comm));
    SHOW(0, MPI_Comm_create(comm, MPI_GROUP_NULL, &made));
    SHOW(0, MPI_File_open(comm, scratch_file(1), MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    SHOW(0, MPI_File_open(comm, scratch_file(1), mode, MPI_INFO_NULL, &file));
    SHOW_COUNT(MPI_File_write_at_all(file, me * sizeof me, &peer, 1, MPI_INT, statuses));
    MPI_File_sync(file), MPI_Barrier(comm), MPI_File_sync(file);
    SHOW_COUNT(MPI_File_read(file, data, 8, MPI_INT, statuses));
    SHOW(0, MPI_File_read_at(file, 0, data, -1, MPI_INT, statuses));
    SHOW(0, MPI_File_close(&file));
}

static void show_handler(MPI_Comm of)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(of, &handler);
    number = handler == MPI_ERRORS_ARE_FATAL ? 0 : handler == MPI_ERRORS_RETURN ? 1 : 2;
    show("handler", MPI_Errhandler_free(&handler), 0, true);
}

static void make_calls(void *unused)
{
    MPI_Errhandler noting;
    (void)unused;
    for (int index = 0; index < N; index++)
        requests[index] = MPI_REQUEST_NULL;
    MPI_Comm_create_errhandler(note_error, &noting);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    /* In the first pass the world's errors are still fatal. */
    for (int pass = 0; pass < 3; pass++) {
        MPI_Errhandler handler = pass == 1 ? noting : MPI_ERRORS_RETURN;
        MPI_Comm_set_errhandler(comm, handler);
        if (pass > 0) {
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
            MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
        }
        show_handler(MPI_COMM_WORLD), show_handler(comm);
        if (me == 1) {
            serve();
        } else {
            receives(), exchanges();
            if (pass > 0)
                waits(), failing_waits();
            order("");
        }
        if (pass > 0)
            on_both_ranks();
    }
    MPI_Errhandler_free(&noting);
    MPI_Comm_free(&comm);
    is_over = true;
}

static void keep_company(void *unused)
{
    (void)unused;
    while (!is_over)
        ABT_thread_yield();
}

CASE(transcript)
{
    ABT_thread ults[] = {spawn(keep_company, NULL), spawn(make_calls, NULL), spawn(keep_company, NULL)};
    for (int index = 0; index < 3; index++)
        ABT_thread_free(&ults[index]);
    if (me == 0)
        puts("the end");
}
