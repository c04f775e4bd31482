/* A wait takes every kind of request that the stock call takes, and drives the same progress. */
#include "cases.h"

#if MPI_VERSION >= 4
static void wait_as(int form, MPI_Request *request)
{
    int count, index;
    MPI_Status status;
    CHECK(MPI_SUCCESS == (form == 0   ? MPI_Waitall(1, request, &status)
                          : form == 1 ? MPI_Waitall(1, request, MPI_STATUSES_IGNORE)
                          : form == 2 ? MPI_Waitany(1, request, &index, &status)
                          : form == 3 ? MPI_Waitsome(1, request, &count, &index, &status)
                                      : MPI_Wait(request, &status)));
}

CASE(waits_take_a_persistent_collective)
{
    int term = 0, sum = 0;
    MPI_Request request;
    MPI_Allreduce_init(&term, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int form = 0; form < 5; form++) {
        term = form + me;
        MPI_Start(&request);
        wait_as(form, &request);
        CHECK(sum == 2 * form + 1);
    }
    MPI_Request_free(&request);
}

CASE(waits_take_a_partitioned_request)
{
    int parts[2] = {0};
    MPI_Request request;
    if (me == 0)
        MPI_Psend_init(parts, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(parts, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    for (int form = 0; form < 5; form++) {
        parts[0] = parts[1] = me == 0 ? form : -1;
        MPI_Start(&request);
        for (int part = 0; me == 0 && part < 2; part++)
            MPI_Pready(part, request);
        wait_as(form, &request);
        CHECK(parts[0] == form && parts[1] == form);
    }
    MPI_Request_free(&request);
}

/* MPI_COMM_WORLD does not exist meanwhile, and MPICH 4.0 crashes if a call has to drive its progress. */
BARE_CASE(a_session_of_one_process_can_wait)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    int word = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "alone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Irecv(&word, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send((int[]){5}, 1, MPI_INT, 0, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(word == 5);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    exit(0);
}
#endif

/* The ranks' words alternate in the file, so neither write ends unless both advance. ROMIO advances a request only
   when that request is tested. */
CASE(a_wait_for_all_advances_a_write_behind_a_pending_receive)
{
    enum { WORDS = 32 };
    int words[WORDS] = {0}, heard = -1;
    MPI_File file;
    MPI_Datatype alternate;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    MPI_File_open(WORLD, scratch_file(0), MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_Type_vector(WORDS, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(file, me * sizeof(int), MPI_INT, alternate, "native", MPI_INFO_NULL);
    if (me == 0)
        MPI_Irecv(&heard, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
    MPI_File_iwrite_all(file, words, WORDS, MPI_INT, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_SUCCESS);
    if (me == 1)
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
    CHECK(me == 1 || heard == 1);
    MPI_File_close(&file);
    MPI_Type_free(&alternate);
}

static void say_go(void *unused)
{
    (void)unused;
    STOCK(Send)(NULL, 0, MPI_INT, 1, 0, WORLD);
}

/* MPI_Win_test on one of Open MPI's shared windows advances nothing else. */
CASE(a_wait_for_a_window_advances_a_receive)
{
    int word = 0, *memory;
    MPI_Win window;
    MPI_Group everybody, partner;
    MPI_Request request;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Comm_group(WORLD, &everybody);
    MPI_Group_incl(everybody, 1, &peer, &partner);
    if (me == 0) {
        MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Win_post(partner, 0, window);
        /* It runs once this ULT waits. */
        ABT_thread herald = spawn(say_go, NULL);
        MPI_Win_wait(window);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        ABT_thread_free(&herald);
        CHECK(word == 1);
    } else {
        MPI_Win_start(partner, 0, window);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Ssend(&me, 1, MPI_INT, 0, 0, WORLD);
        MPI_Win_complete(window);
    }
    MPI_Group_free(&partner);
    MPI_Group_free(&everybody);
    MPI_Win_free(&window);
}
