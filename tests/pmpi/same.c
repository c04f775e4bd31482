/* Programs that are right on the stock MPI, in ways that an interposer can easily spoil. */
#include "crowd.h"
#include "spy.h"

#include <fenv.h>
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
