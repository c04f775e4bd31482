// Error handlers that throw. With an argument there are no ULTs, though the thread level is still raised.
#include <abt.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

namespace {

constexpr int lanes = 48;
int me, peer;
MPI_Comm comms[2];

struct Failure {
    int error_class;
};

template <class Handle> void raise(Handle *, int *code, ...)
{
    Failure failure;
    MPI_Error_class(*code, &failure.error_class);
    throw failure;
}

void expect(int error_class, int other_class, const char *what, const std::function<void()> &call)
{
    try {
        call();
        std::printf("%s threw nothing\n", what);
    } catch (Failure failure) {
        if (failure.error_class == error_class || failure.error_class == other_class)
            return;
        std::printf("%s threw the class %d\n", what, failure.error_class);
    }
    std::exit(1);
}

void expect(int error_class, const char *what, const std::function<void()> &call)
{
    expect(error_class, error_class, what, call);
}

// Each caller catches its own error, whichever ULT has found it. Every third message fits.
void receive(void *argument)
{
    // Open MPI may write a whole message into a buffer that is too short.
    int lane = reinterpret_cast<intptr_t>(argument), words[2], index;
    MPI_Comm comm = comms[lane % 2];
    MPI_Request request;
    auto call = [&] {
        if (lane % 4 == 0)
            return void(MPI_Recv(words, 1, MPI_INT, peer, lane, comm, MPI_STATUS_IGNORE));
        MPI_Irecv(words, 1, MPI_INT, peer, lane, comm, &request);
        if (lane % 4 == 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        else if (lane % 4 == 2)
            MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
        else
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    };
    lane % 3 ? expect(MPI_ERR_TRUNCATE, MPI_ERR_IN_STATUS, "a truncated receive", call) : call();
}

void fail_at_once()
{
    MPI_Comm made;
    MPI_File file;
    MPI_Errhandler handler;
    expect(MPI_ERR_RANK, "a send", [] { MPI_Send(nullptr, 0, MPI_INT, 2, 0, comms[0]); });
    expect(MPI_ERR_ROOT, "a collective", [] { MPI_Bcast(&me, 1, MPI_INT, 2, comms[0]); });
    expect(MPI_ERR_GROUP, "a call with no twin", [&] { MPI_Comm_create(comms[0], MPI_GROUP_NULL, &made); });
    expect(MPI_ERR_OTHER, "a local call", [] { MPI_Comm_call_errhandler(comms[0], MPI_ERR_OTHER); });
    expect(MPI_ERR_ARG, "a query", [] { MPI_Comm_group(comms[0], nullptr); });
    expect(MPI_ERR_ARG, "a second name", [] { PMPI_Comm_group(comms[0], nullptr); });
    expect(MPI_ERR_KEYVAL, MPI_ERR_OTHER, "an attribute", [] { MPI_Comm_set_attr(comms[0], MPI_KEYVAL_INVALID, &me); });
    MPI_File_create_errhandler(raise, &handler);
    MPI_File_open(MPI_COMM_SELF, me ? "thrown-1" : "thrown-0", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, handler);
    expect(MPI_ERR_COUNT, "a file call", [&] { MPI_File_write_at(file, 0, &me, -1, MPI_INT, MPI_STATUS_IGNORE); });
    MPI_File_close(&file);
}

void fail_among_ults()
{
    ABT_pool pool;
    ABT_thread ults[lanes];
    ABT_self_get_last_pool(&pool);
    for (intptr_t lane = 0; lane < lanes; lane++)
        ABT_thread_create(pool, receive, reinterpret_cast<void *>(lane), ABT_THREAD_ATTR_NULL, &ults[lane]);
    fail_at_once();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int lane = 0, words[2] = {}; lane < lanes; lane++)
        MPI_Send(words, lane % 3 ? 2 : 1, MPI_INT, peer, lane, comms[lane % 2]);
    ABT_thread_free_many(lanes, ults);
}

} // namespace

int main(int count, char **)
{
    MPI_Errhandler handler;
    if (count == 1)
        ABT_init(0, nullptr);
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    peer = 1 - me;
    MPI_Comm_create_errhandler(raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    for (MPI_Comm &comm : comms)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    count == 1 ? fail_among_ults() : fail_at_once();
    MPI_Finalize();
    return count == 1 ? ABT_finalize() : 0;
}
