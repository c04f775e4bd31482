/* Errors in a crowd. Each case first makes the same calls straight to MPI, one at a time, to learn what MPI does. */
#include "crowd.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

enum { LANES = 48 };

static MPI_Comm comms[2];

/* Calls of the handler, by communicator and by whether the code was for a truncation. The last row is the world's. */
static atomic_int handled[3][2];

static struct outcome {
    int class, source, tag, word, classes_in_statuses[2];
} outcomes[LANES];

static bool is_stock;

static int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static void count_error(MPI_Comm *comm, int *code, ...)
{
    handled[*comm == comms[0] ? 0 : *comm == comms[1] ? 1 : 2][class_of(*code) == MPI_ERR_TRUNCATE]++;
}

static void install_handlers(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    for (int index = 0; index < 2; index++)
        MPI_Comm_dup(WORLD, &comms[index]);
}

static void remove_handlers(void)
{
    for (int index = 0; index < 2; index++)
        MPI_Comm_free(&comms[index]);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void take_counts(int counts[6])
{
    for (int index = 0; index < 6; index++)
        counts[index] = atomic_exchange(&handled[index / 2][index % 2], 0);
}

/* A lane's number chooses its call, its communicator, and whether its message is too long. */
enum call { RECV, WAIT, WAITALL };

static enum call call_of(int lane) { return lane % 3; }
static MPI_Comm comm_of(int lane) { return comms[lane % 8 == 0]; }
static bool is_truncated(int lane) { return lane % 5 < 3; }

/* At MPI_THREAD_MULTIPLE, Open MPI 4's own MPI_Waitall hangs on a request that has failed already. */
static int test_until_all_are_done(int count, MPI_Request requests[], MPI_Status statuses[])
{
    int code = MPI_SUCCESS;
    for (int is_done = 0; !is_done && code == MPI_SUCCESS;)
        code = STOCK(Testall)(count, requests, &is_done, statuses);
    return code;
}

static void receive_one_word(void *argument)
{
    struct outcome *outcome = argument;
    /* Open MPI may write a whole message into a buffer that is too short. */
    int lane = outcome - outcomes, words[2] = {0}, other, code;
    MPI_Comm comm = comm_of(lane);
    MPI_Request requests[2];
    MPI_Status statuses[2] = {0};
    int (*start)(void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = is_stock ? STOCK(Irecv) : MPI_Irecv;
    if (call_of(lane) == RECV) {
        code = (is_stock ? STOCK(Recv) : MPI_Recv)(words, 1, MPI_INT, peer, lane, comm, &statuses[1]);
    } else if (call_of(lane) == WAIT) {
        start(words, 1, MPI_INT, peer, lane, comm, &requests[1]);
        code = (is_stock ? STOCK(Wait) : MPI_Wait)(&requests[1], &statuses[1]);
    } else {
        start(&other, 1, MPI_INT, peer, lane, comm, &requests[0]);
        start(words, 1, MPI_INT, peer, lane, comm, &requests[1]);
        code = (is_stock ? test_until_all_are_done : MPI_Waitall)(2, requests, statuses);
    }
    *outcome = (struct outcome){class_of(code), statuses[1].MPI_SOURCE, statuses[1].MPI_TAG, code ? 0 : words[0], {0}};
    for (int index = 0; index < 2 && outcome->class == MPI_ERR_IN_STATUS; index++)
        outcome->classes_in_statuses[index] = class_of(statuses[index].MPI_ERROR);
}

/* No ULT runs meanwhile, so that the errors are found together. */
static void deliver_every_message(void)
{
    STOCK(Barrier)(WORLD);
    for (int lane = 0; lane < LANES; lane++) {
        if (call_of(lane) == WAITALL)
            STOCK(Send)(&lane, 1, MPI_INT, peer, lane, comm_of(lane));
        STOCK(Send)((int[]){lane, lane}, 1 + is_truncated(lane), MPI_INT, peer, lane, comm_of(lane));
    }
    STOCK(Barrier)(WORLD);
}

/* MPICH 5 returns zero from a call whose error has gone to a handler. */
static const bool handlers_keep_codes = !FROM_MPICH_5;

static void truncate_as_the_stock_calls_do(bool has_codes)
{
    struct outcome expected[LANES];
    int expected_counts[6], counts[6];
    ABT_thread ults[LANES];
    is_stock = true;
    deliver_every_message();
    for (int lane = 0; lane < LANES; lane++)
        receive_one_word(&outcomes[lane]);
    memcpy(expected, outcomes, sizeof expected);
    take_counts(expected_counts);

    is_stock = false;
    for (int lane = 0; lane < LANES; lane++)
        ults[lane] = spawn_and_run(receive_one_word, &outcomes[lane]);
    deliver_every_message();
    ABT_thread_free_many(LANES, ults);
    take_counts(counts);
    for (int lane = 0; lane < LANES; lane++) {
        CHECK((outcomes[lane].class != MPI_SUCCESS) == (has_codes && is_truncated(lane)));
        CHECK(memcmp(&outcomes[lane], &expected[lane], sizeof *expected) == 0);
    }
    for (int index = 0; index < 6; index++)
        CHECK(counts[index] == expected_counts[index]);
}

CASE(each_of_many_truncations_reaches_its_own_caller)
{
    install_handlers();
    truncate_as_the_stock_calls_do(handlers_keep_codes);
    for (int index = 0; index < 2; index++)
        MPI_Comm_set_errhandler(comms[index], MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    truncate_as_the_stock_calls_do(true);
    remove_handlers();
}

static void receive_too_little(void *tag)
{
    int words[2];
    CHECK(class_of(MPI_Recv(words, 1, MPI_INT, peer, (intptr_t)tag, comms[0], MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE);
}

/* First with the world's default handler, and then with a fatal one on MPI_COMM_SELF too. */
CASE(a_truncation_that_is_returned_reaches_no_fatal_handler)
{
    ABT_thread ults[LANES];
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_set_errhandler(comms[0], MPI_ERRORS_RETURN);
    for (int round = 0; round < 2; round++) {
        for (intptr_t lane = 0; lane < LANES; lane++)
            ults[lane] = spawn_and_run(receive_too_little, (void *)lane);
        STOCK(Barrier)(WORLD);
        for (int lane = 0; lane < LANES; lane++)
            STOCK(Send)((int[]){lane, lane}, 2, MPI_INT, peer, lane, comms[0]);
        STOCK(Barrier)(WORLD);
        ABT_thread_free_many(LANES, ults);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    }
    MPI_Comm_free(&comms[0]);
}

static void expect_refusal(void *buffer, int count, MPI_Datatype type, int source, int tag)
{
    int expected_counts[6], counts[6];
    int expected = class_of(STOCK(Recv)(buffer, count, type, source, tag, comms[0], MPI_STATUS_IGNORE));
    take_counts(expected_counts);
    CHECK(expected_counts[0] + expected_counts[4] == 1 && (expected != MPI_SUCCESS || !handlers_keep_codes));
    CHECK(class_of(MPI_Recv(buffer, count, type, source, tag, comms[0], MPI_STATUS_IGNORE)) == expected);
    take_counts(counts);
    CHECK(memcmp(counts, expected_counts, sizeof counts) == 0);
}

/* No message ever matches these. */
CASE(an_invalid_receive_in_a_crowd_fails_at_once)
{
    int words[2], *highest_tag, is_set;
    MPI_Datatype uncommitted;
    MPI_Status status;
    install_handlers();
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest_tag, &is_set);
    gather_crowd(comms[0], me);
    expect_refusal(words, 1, MPI_INT, 2, 0);
    expect_refusal(words, 1, MPI_INT, -77, 0);
    expect_refusal(words, 1, MPI_INT, me, -77);
    if (*highest_tag < INT_MAX)
        expect_refusal(words, 1, MPI_INT, me, *highest_tag + 1);
    expect_refusal(words, -1, MPI_INT, me, 0);
    expect_refusal(words, 1, MPI_DATATYPE_NULL, me, 0);
    expect_refusal(words, 1, uncommitted, me, 0);
    expect_refusal(NULL, 1, MPI_INT, me, 0);
    CHECK(MPI_Recv(words, 1, MPI_INT, MPI_PROC_NULL, 0, comms[0], &status) == MPI_SUCCESS);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    feed_crowd(comms[0], me, MPI_Send);
    join_crowd();
    MPI_Type_free(&uncommitted);
    remove_handlers();
}
