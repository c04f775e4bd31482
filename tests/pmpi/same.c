/* Programs that are right on the stock MPI, in ways that an interposer can easily spoil. */
#include "crowd.h"
#include "spy.h"

#include <fenv.h>
#include <roving.h>
#include <setjmp.h>
#include <stdint.h>

static int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static void replace_at_bottom(int lane)
{
    volatile int words[] = {me + lane, -1, 10 * me};
    MPI_Aint places[2];
    MPI_Datatype type;
    MPI_Get_address((int *)&words[0], &places[0]);
    MPI_Get_address((int *)&words[2], &places[1]);
    MPI_Type_create_hindexed(2, (int[]){1, 1}, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, peer, lane, peer, lane, WORLD, MPI_STATUS_IGNORE);
    CHECK(words[0] == peer + lane && words[1] == -1 && words[2] == 10 * peer);
    MPI_Type_free(&type);
}

CASE(data_at_absolute_addresses_is_replaced)
{
    cross(2, replace_at_bottom);
}

#if MPI_VERSION >= 4
CASE(a_handler_that_is_given_at_creation_hears_the_error)
{
    int words[2] = {0};
    MPI_Session session;
    MPI_Group all;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    if (me == 1)
        MPI_Send(words, 2, MPI_INT, 0, 0, comm);
    else
        CHECK(class_of(MPI_Recv(words, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&comm);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}
#endif

/* Rank 0 gives one element of an empty type where rank 1 gives none. */
CASE(an_empty_type_matches_a_count_of_zero)
{
    int word, counts[] = {!me, !me}, places[] = {0, 0};
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Datatype type = me ? MPI_INT : empty, types[] = {type, type};
    MPI_Alltoallv(&me, counts, places, type, &word, counts, places, type, WORLD);
    MPI_Alltoallw(&me, counts, places, types, &word, counts, places, types, WORLD);
    MPI_Type_free(&empty);
}

/* In MPICH such a duplicate has no handler of its own. */
CASE(a_duplicate_follows_the_worlds_later_handler)
{
    MPI_Comm early;
    MPI_Comm_dup(WORLD, &early);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Send(NULL, 0, MPI_INT, 2, 0, early)) == MPI_ERR_RANK);
    CHECK(class_of(MPI_Comm_rank(early, NULL)) == MPI_ERR_ARG);
    MPI_Comm_free(&early);
}

static jmp_buf way_out;

static void talk_and_jump(MPI_Comm *comm, int *code, ...)
{
    MPI_Barrier(*comm);
    longjmp(way_out, class_of(*code));
}

CASE(a_handler_may_wait_and_jump)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(talk_and_jump, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    switch (setjmp(way_out)) {
    case 0:
        MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
        /* Falls through. */
    default:
        CHECK(!"the handler has jumped with the class of a bad rank");
    case MPI_ERR_RANK:;
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    cross(2, replace_at_bottom);
}

static MPI_Comm comms[8];
static bool is_reduced;

static void duplicate_world(int count)
{
    for (int index = 0; index < count; index++)
        MPI_Comm_dup(WORLD, &comms[index]);
}

static void free_duplicates(int count)
{
    for (int index = 0; index < count; index++)
        MPI_Comm_free(&comms[index]);
}

/* Returns whether one and a tiny number came to more than one. */
static bool rounds_up(MPI_Comm comm)
{
    double part = me ? 1e-30 : 1, sum;
    MPI_Allreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    return sum > 1;
}

/* It advances the reduction, and is the ULT that lets rank 1 join it. */
static void keep_mpi_busy(void *mode)
{
    int is_found;
    fesetround((intptr_t)mode);
    MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD);
    while (!is_reduced) {
        for (int turn = 0; turn < 1000; turn++)
            MPI_Iprobe(peer, 1, WORLD, &is_found, MPI_STATUS_IGNORE);
        CHECK(fegetround() == (intptr_t)mode);
    }
}

CASE(a_reduction_rounds_as_its_caller_does)
{
    for (int round = 0; round < 20; round++) {
        bool is_upward = round % 2;
        is_reduced = false;
        if (me == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        ABT_thread neighbour = spawn(keep_mpi_busy, (void *)(intptr_t)(is_upward ? FE_TONEAREST : FE_UPWARD));
        fesetround(is_upward ? FE_UPWARD : FE_TONEAREST);
        CHECK(rounds_up(WORLD) == is_upward);
        is_reduced = true;
        ABT_thread_free(&neighbour);
        if (me == 0)
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    fesetround(FE_TONEAREST);
}

static void reduce_by_lane(int lane)
{
    fesetround(lane ? FE_UPWARD : FE_TONEAREST);
    CHECK(rounds_up(comms[lane]) == lane);
}

static void count_by_lane(int lane)
{
    int count = 1;
    fesetround(lane ? FE_UPWARD : FE_TONEAREST);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comms[lane]);
    CHECK(count == 2);
}

CASE(reductions_that_round_differently_cross)
{
    duplicate_world(2);
    cross(2, count_by_lane);
    puts("integers are reduced");
    cross(2, reduce_by_lane);
    free_duplicates(2);
}

static MPI_File files[8];

static void write_and_read(void *index)
{
    int number = (intptr_t)index, theirs = -1;
    MPI_File file = files[number];
    MPI_File_write_at_all(file, me * sizeof number, &number, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, me * sizeof number, &theirs, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(theirs == number);
}

CASE(file_calls_keep_their_order)
{
    ABT_thread ults[8];
    duplicate_world(8);
    for (int index = 0; index < 8; index++)
        MPI_File_open(comms[index], scratch_file(100 + index), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                      &files[index]);
    for (intptr_t index = 0; index < 8; index++)
        ults[index] = spawn(write_and_read, (void *)index);
    ABT_thread_free_many(8, ults);
    for (int index = 0; index < 8; index++)
        MPI_File_close(&files[index]);
    free_duplicates(8);
}

/* The ranks' blocks interleave, so that each write needs rounds of messages. */
CASE(collective_writes_end_in_order)
{
    enum { WRITES = 8, WORDS = 64 };
    int words[WORDS] = {0};
    MPI_Datatype every_other;
    MPI_Request requests[WRITES];
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_File_open(WORLD, scratch_file(100), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[0]);
    MPI_File_set_view(files[0], me * sizeof(int), MPI_INT, every_other, "native", MPI_INFO_NULL);
    for (int round = 0; round < 20; round++) {
        for (int index = 0; index < WRITES; index++)
            MPI_File_iwrite_at_all(files[0], index * WORDS, words, WORDS, MPI_INT, &requests[index]);
        /* A rank looks ahead only in a wait that has grown long. */
        if (me == round % 2)
            roving_sleep(0.005);
        CHECK(MPI_Waitall(WRITES, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    }
    MPI_File_close(&files[0]);
    MPI_Type_free(&every_other);
}

static void set_view(void *unused)
{
    (void)unused;
    MPI_File_set_view(files[0], 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
}

static void query_file(void *unused)
{
    MPI_Info info;
    (void)unused;
    MPI_File_get_info(files[1], &info);
    MPI_Info_free(&info);
}

/* Rank 1 joins the collective only when rank 0's main ULT has run again. */
CASE(a_file_query_waits_for_its_turn)
{
    for (int index = 0; index < 2; index++)
        MPI_File_open(WORLD, scratch_file(100 + index), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[index]);
    if (me == 0) {
        spy.views = 0;
        ABT_thread ults[2] = {spawn(set_view, NULL)};
        while (spy.views == 0)
            ABT_thread_yield();
        ults[1] = spawn_and_run(query_file, NULL);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        ABT_thread_free_many(2, ults);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        set_view(NULL);
    }
    for (int index = 0; index < 2; index++)
        MPI_File_close(&files[index]);
}

/* ROMIO makes an MPI_Allreduce as it opens a file. */
CASE(mpi_makes_its_own_collectives_as_they_are)
{
    MPI_File file;
    spy.nonblocking_allreduces = 0;
    MPI_File_open(WORLD, scratch_file(100), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_close(&file);
    CHECK(spy.nonblocking_allreduces == 0);
}

static int meet_in_callback(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return PMPI_Barrier(WORLD);
}

/* As a Fortran program's would be, the call is made by its second name. */
CASE(a_collective_in_a_callback_meets_one_outside)
{
    int key;
    MPI_Comm own;
    MPI_Comm_dup(MPI_COMM_SELF, &own);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet_in_callback, &key, NULL);
    if (me == 0)
        MPI_Comm_set_attr(own, key, NULL);
    else
        MPI_Barrier(WORLD);
    MPI_Comm_free(&own);
    MPI_Comm_free_keyval(&key);
}

BARE_CASE(a_window_at_the_lowest_level)
{
    int word;
    MPI_Win window;
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_free(&window);
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
}

static void make_window(void *unused)
{
    void *base;
    MPI_Win window;
    (void)unused;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_free(&window);
}

BARE_CASE(a_handler_is_set_while_a_window_is_made)
{
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    find_ranks();
    if (me == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    ABT_thread maker = spawn_and_run(make_window, NULL);
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (me == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    ABT_thread_free(&maker);
    CHECK(class_of(MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD)) == MPI_ERR_RANK);
}
