/* Crossed calls outside the usual span: during MPI_Finalize, and in a session. */
#include "cases.h"

static void meet(int lane)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, lane, NULL, 0, MPI_INT, peer, lane, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int cross_and_say_so(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    cross(2, meet);
    puts("crossed in MPI_Finalize");
    return MPI_SUCCESS;
}

CASE(while_finalising)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, cross_and_say_so, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

#if MPI_VERSION >= 4
static MPI_Comm of_session;

static void meet_in_session(int lane)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, lane, NULL, 0, MPI_INT, peer, lane, of_session, MPI_STATUS_IGNORE);
}
#endif

/* It falls back on the world where MPI has no sessions. */
BARE_CASE(in_a_session)
{
#if MPI_VERSION >= 4
    MPI_Session session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &of_session);
    MPI_Comm_rank(of_session, &me);
    peer = 1 - me;
    cross(2, meet_in_session);
    MPI_Comm_free(&of_session);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    exit(0);
#else
    MPI_Init(NULL, NULL);
    find_ranks();
    cross(2, meet);
#endif
}
