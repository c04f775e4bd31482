/* Receives in a crowd, which Roving may not have posted, behave as posted ones do. */
#include "crowd.h"
#include "spy.h"

static void disperse(MPI_Comm comm, int partner)
{
    feed_crowd(comm, partner, MPI_Ssend);
    join_crowd();
}

static void receive_from_self(void *word)
{
    MPI_Recv(word, 1, MPI_INT, me, 0, WORLD, MPI_STATUS_IGNORE);
}

enum rival { IRECV, START, STARTALL, IPROBE, IMPROBE, PROBE, MPROBE, RECV, ISENDRECV, ISENDRECV_REPLACE };

/* Takes a message of two words. */
static void receive_as(enum rival rival, int tag, int words[2])
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message;
    MPI_Status status;
    int is_found = 0, length;
    if (rival == IRECV)
        MPI_Irecv(words, 2, MPI_INT, me, tag, WORLD, &request);
    if (rival == START || rival == STARTALL) {
        MPI_Recv_init(words, 2, MPI_INT, me, tag, WORLD, &request);
        rival == START ? MPI_Start(&request) : MPI_Startall(1, &request);
    }
    while (rival == IPROBE && !is_found)
        MPI_Iprobe(me, tag, WORLD, &is_found, &status);
    while (rival == IMPROBE && !is_found)
        MPI_Improbe(me, tag, WORLD, &is_found, &message, &status);
    if (rival == PROBE)
        MPI_Probe(me, tag, WORLD, &status);
    if (rival == MPROBE)
        MPI_Mprobe(me, tag, WORLD, &message, &status);
    if (rival == IPROBE || rival == PROBE) {
        MPI_Get_count(&status, MPI_INT, &length);
        CHECK(length == 2);
    }
    if (rival == IPROBE || rival == PROBE || rival == RECV)
        MPI_Recv(words, 2, MPI_INT, me, tag, WORLD, MPI_STATUS_IGNORE);
    if (rival == IMPROBE || rival == MPROBE)
        MPI_Mrecv(words, 2, MPI_INT, &message, MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
    if (rival == ISENDRECV)
        MPI_Isendrecv(&me, 1, MPI_INT, me, 1, words, 2, MPI_INT, me, tag, WORLD, &request);
    if (rival == ISENDRECV_REPLACE)
        MPI_Isendrecv_replace(words, 2, MPI_INT, me, 1, me, tag, WORLD, &request);
    if (rival >= ISENDRECV)
        MPI_Recv((int[2]){0}, 2, MPI_INT, me, 1, WORLD, MPI_STATUS_IGNORE);
#endif
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

/* Both messages are there before the blocked ULT can run again. */
CASE(no_call_overtakes_a_blocked_receive)
{
    for (int turn = 0; turn < 2 * (MPI_VERSION >= 4 ? ISENDRECV_REPLACE + 1 : ISENDRECV); turn++) {
        int first = 0, second[2] = {0}, sent[] = {1, 2, 2};
        MPI_Request sends[2];
        gather_crowd(WORLD, me);
        ABT_thread blocked = spawn_and_run(receive_from_self, &first);
        STOCK(Isend)(sent, 1, MPI_INT, me, 0, WORLD, &sends[0]);
        STOCK(Isend)(sent + 1, 2, MPI_INT, me, 0, WORLD, &sends[1]);
        receive_as(turn / 2, turn % 2 ? MPI_ANY_TAG : 0, second);
        ABT_thread_free(&blocked);
        CHECK(first == 1 && second[0] == 2);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        disperse(WORLD, me);
    }
    MPI_Barrier(WORLD);
}

CASE(a_ready_send_reaches_a_crowd)
{
    gather_crowd(WORLD, peer);
    MPI_Barrier(WORLD);
    feed_crowd(WORLD, peer, MPI_Rsend);
    join_crowd();
}

/* It is still there at the end, for a caller that bypasses the interposer. */
CASE(an_unwanted_message_holds_up_nobody_and_stays)
{
    int word = -1;
    MPI_Request request;
    gather_crowd(WORLD, peer);
    MPI_Issend(&me, 1, MPI_INT, peer, 0, WORLD, &request);
    disperse(WORLD, peer);
    STOCK(Recv)(&word, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(word == peer);
}

static MPI_Datatype strided;

static void receive_strided(void *words)
{
    MPI_Recv(words, 1, strided, me, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_blocked_receive_outlives_its_datatype)
{
    int words[3] = {0};
    MPI_Datatype successor;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    gather_crowd(WORLD, me);
    ABT_thread blocked = spawn_and_run(receive_strided, words);
    MPI_Type_free(&strided);
    /* It is likely to get the handle, if that is free. */
    MPI_Type_contiguous(2, MPI_INT, &successor);
    MPI_Type_commit(&successor);
    MPI_Ssend((int[]){1, 2}, 2, MPI_INT, me, 0, WORLD);
    ABT_thread_free(&blocked);
    CHECK(words[0] == 1 && words[1] == 0 && words[2] == 2);
    MPI_Type_free(&successor);
    disperse(WORLD, me);
}

/* Neither MPI waits for the other rank in MPI_Comm_free. */
CASE(a_crowd_outlives_its_communicator)
{
    MPI_Comm comm, successor;
    MPI_Comm_dup(WORLD, &comm);
    if (me == 1) {
        MPI_Barrier(WORLD);
        feed_crowd(comm, 0, MPI_Ssend);
        MPI_Comm_free(&comm);
        return;
    }
    gather_crowd(comm, 1);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(MPI_COMM_SELF, &successor);
    MPI_Barrier(WORLD);
    join_crowd();
    MPI_Comm_free(&successor);
}

static void receive_from_peer(void *comm)
{
    MPI_Recv(NULL, 0, MPI_INT, peer, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
}

/* An MPI drops the hints that it makes no use of. */
static bool keeps_hint(MPI_Comm comm, const char *hint)
{
    char value[8] = "";
    int is_set;
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get(info, hint, sizeof value - 1, value, &is_set);
    MPI_Info_free(&info);
    return strcmp(value, "true") == 0;
}

/* The waiters name two sources and many tags, so only wildcards would cover them all. */
CASE(no_wildcard_is_used_where_the_program_has_ruled_it_out)
{
    const char *hints[] = {"mpi_assert_no_any_source", "mpi_assert_no_any_tag"};
    for (int chosen = 1; chosen < 4; chosen++) {
        MPI_Comm comm;
        MPI_Info info;
        MPI_Info_create(&info);
        for (int hint = 0; hint < 2; hint++)
            if (chosen >> hint & 1)
                MPI_Info_set(info, hints[hint], "true");
        MPI_Comm_dup_with_info(WORLD, info, &comm);
        MPI_Info_free(&info);
        spy.probes_of_any_source = spy.probes_of_any_tag = 0;
        gather_crowd(comm, me);
        ABT_thread blocked = spawn_and_run(receive_from_peer, &comm);
        MPI_Ssend(NULL, 0, MPI_INT, peer, 0, comm);
        ABT_thread_free(&blocked);
        disperse(comm, me);
        CHECK(!(chosen & 1) || spy.probes_of_any_source == 0);
        CHECK(!keeps_hint(comm, hints[1]) || spy.probes_of_any_tag == 0);
        MPI_Comm_free(&comm);
    }
}

static void probe_and_receive(void *comm)
{
    MPI_Probe(0, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
}

/* The probe waits throughout, and beside the crowd only a wildcard would cover it. */
CASE(a_hint_that_is_set_later_rules_wildcards_out_too)
{
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    ABT_thread prober = spawn_and_run(probe_and_receive, &comm);
    gather_crowd(comm, 0);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    spy.probes_of_any_tag = 0;
    disperse(comm, 0);
    MPI_Ssend(NULL, 0, MPI_INT, 0, 0, comm);
    ABT_thread_free(&prober);
    CHECK(!keeps_hint(comm, "mpi_assert_no_any_tag") || spy.probes_of_any_tag == 0);
    MPI_Comm_free(&comm);
}

static void receive_tag_zero(void *has_received)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    *(bool *)has_received = true;
}

CASE(a_loop_of_probes_that_succeed_lets_the_receiver_run)
{
    gather_crowd(MPI_COMM_SELF, 0);
    for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
        MPI_Request requests[2];
        bool has_received = false;
        for (int tag = 0; tag < 2; tag++)
            MPI_Isend(NULL, 0, MPI_INT, 0, 1 - tag, MPI_COMM_SELF, &requests[tag]);
        ABT_thread receiver = spawn(receive_tag_zero, &has_received);
        while (!has_received)
            is_blocking ? MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE)
                        : MPI_Iprobe(0, MPI_ANY_TAG, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
        ABT_thread_free(&receiver);
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    disperse(MPI_COMM_SELF, 0);
}

CASE(a_crowd_receives_on_an_intercommunicator)
{
    MPI_Comm across;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, peer, 0, &across);
    for (int turn = 0; turn < 2; turn++) {
        gather_crowd(across, turn ? MPI_ANY_SOURCE : 0);
        disperse(across, 0);
    }
    MPI_Comm_free(&across);
}

/* Rank 0 holds its worker until rank 1 has had an answer to a synchronous send from every member of the crowd. */
static void hold_a_crowd(void (*hold)(void), void (*release)(void))
{
    if (me == 0) {
        gather_crowd(WORLD, 1);
        hold();
        join_crowd();
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        feed_crowd(WORLD, 0, MPI_Ssend);
        release();
    }
}

static void answer(void)
{
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
}

static void ask_directly(void)
{
    STOCK(Sendrecv)(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_crowd_advances_during_a_direct_call)
{
    hold_a_crowd(ask_directly, answer);
}

static void ask(void *unused)
{
    (void)unused;
    MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void ask_in_a_tasklet(void)
{
    ABT_pool pool;
    ABT_task tasklet;
    ABT_self_get_last_pool(&pool);
    CHECK(ABT_task_create(pool, ask, NULL, &tasklet) == ABT_SUCCESS);
    ABT_task_free(&tasklet);
}

CASE(a_crowd_advances_during_a_tasklets_call)
{
    hold_a_crowd(ask_in_a_tasklet, answer);
}

static void split(void)
{
    MPI_Comm made;
    if (me == 0)
        STOCK(Send)(NULL, 0, MPI_INT, 1, 0, WORLD);
    MPI_Comm_split(WORLD, 0, 0, &made);
    MPI_Comm_free(&made);
}

CASE(a_crowd_advances_during_a_call_with_no_twin)
{
    hold_a_crowd(split, split);
}
