/* Calls that all ranks make together. Each of two lanes has its own objects, and each step is crossed by itself. */
#include "cases.h"

static MPI_Comm comms[2], made[2];
static MPI_Win windows[2];
static MPI_File files[2];
static MPI_Group peer_alone;
/* MPICH 4.0.2 misplaces the data of a window whose memory is less aligned. */
static struct { _Alignas(64) int value; } exposed[2];

static int step;
static bool has_ended, both_make;

/* The statements between STEPS and END run one STEP at a time. */
#define STEPS int next_step = 0;
#define STEP if (next_step++ == step)
#define END has_ended = step + 1 >= next_step;

static void cross_each_step(void (*body)(int lane))
{
    int wraps = 0, size = 2;
    for (int lane = 0; lane < 2; lane++)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &wraps, 0, &comms[lane]);
    for (step = 0, has_ended = false; !has_ended; step++)
        cross(2, body);
    for (int lane = 0; lane < 2; lane++)
        MPI_Comm_free(&comms[lane]);
}

static void move_data(int lane)
{
    const MPI_Comm comm = comms[lane];
    const MPI_Datatype type = MPI_INT, types[] = {type, type};
    const int ones[] = {1, 1}, places[] = {0, 1}, bytes[] = {0, sizeof(int)};
    const MPI_Aint addresses[] = {0, sizeof(int)};
    /* The root is chosen so that each rank's first ULT is the one that has to wait. */
    const int source = 1 - lane, sink = lane;
    int out[] = {me + 1, me + 1}, in[] = {0, 0};
#define GIVES(call, condition) STEP { call; CHECK(condition); }
#define BOTH (in[0] == 1 && in[1] == 2)
    STEPS
    STEP MPI_Barrier(comm);
    GIVES(MPI_Bcast(out, 1, type, source, comm), out[0] == source + 1)
    GIVES(MPI_Scatter(out, 1, type, in, 1, type, source, comm), in[0] == source + 1)
    GIVES(MPI_Scatterv(out, ones, places, type, in, 1, type, source, comm), in[0] == source + 1)
    GIVES(MPI_Gather(out, 1, type, in, 1, type, sink, comm), me != sink || BOTH)
    GIVES(MPI_Gatherv(out, 1, type, in, ones, places, type, sink, comm), me != sink || BOTH)
    GIVES(MPI_Allgather(out, 1, type, in, 1, type, comm), BOTH)
    GIVES(MPI_Allgatherv(out, 1, type, in, ones, places, type, comm), BOTH)
    GIVES(MPI_Alltoall(out, 1, type, in, 1, type, comm), BOTH)
    GIVES(MPI_Alltoallv(out, ones, places, type, in, ones, places, type, comm), BOTH)
    GIVES(MPI_Alltoallw(out, ones, bytes, types, in, ones, bytes, types, comm), BOTH)
    GIVES(MPI_Reduce(out, in, 1, type, MPI_SUM, sink, comm), me != sink || in[0] == 3)
    GIVES(MPI_Allreduce(MPI_IN_PLACE, out, 1, type, MPI_SUM, comm), out[0] == 3)
    GIVES(MPI_Reduce_scatter(out, in, ones, type, MPI_SUM, comm), in[0] == 3)
    GIVES(MPI_Reduce_scatter_block(out, in, 1, type, MPI_SUM, comm), in[0] == 3)
    GIVES(MPI_Scan(out, in, 1, type, MPI_SUM, comm), in[0] == 1 + 2 * me)
    GIVES(MPI_Exscan(out, in, 1, type, MPI_SUM, comm), me == 0 || in[0] == 1)
    GIVES(MPI_Neighbor_allgather(out, 1, type, in, 1, type, comm), in[peer] == peer + 1)
    GIVES(MPI_Neighbor_allgatherv(out, 1, type, in, ones, places, type, comm), in[peer] == peer + 1)
    GIVES(MPI_Neighbor_alltoall(out, 1, type, in, 1, type, comm), in[peer] == peer + 1)
    GIVES(MPI_Neighbor_alltoallv(out, ones, places, type, in, ones, places, type, comm), in[peer] == peer + 1)
    GIVES(MPI_Neighbor_alltoallw(out, ones, addresses, types, in, ones, addresses, types, comm), in[peer] == peer + 1)
#if MPI_VERSION >= 4
    GIVES(MPI_Allreduce_c(out, in, 1, type, MPI_SUM, comm), in[0] == 3)
#endif
    END
}

CASE(collectives)
{
    cross_each_step(move_data);
}

/* Unless both lanes make the call, only lane 0 does, and rank 1 gets to it once rank 0's other ULT has answered. */
static bool is_maker(int lane)
{
    if (both_make)
        return true;
    if (lane == 1)
        MPI_Sendrecv_replace(&lane, 1, MPI_INT, peer, 0, peer, 0, comms[1], MPI_STATUS_IGNORE);
    else if (me == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, comms[1], MPI_STATUS_IGNORE);
    if (lane == 1 && me == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 1, comms[1]);
    return lane == 0;
}

static void make_communicators(int lane)
{
    const MPI_Comm comm = comms[lane];
    const int one = 1, two = 2, ends[] = {1, 2}, edges[] = {1, 0};
    MPI_Comm *const new = &made[lane];
    MPI_Group all;
    int size = 0;
    if (!is_maker(lane))
        return;
    MPI_Comm_group(comm, &all);
    STEPS
    STEP MPI_Comm_dup(comm, new);
    STEP MPI_Comm_dup_with_info(comm, MPI_INFO_NULL, new);
    STEP MPI_Comm_split(comm, 0, 0, new);
    STEP MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, new);
    STEP MPI_Comm_create(comm, all, new);
    STEP MPI_Comm_create_group(comm, all, 0, new);
    STEP MPI_Cart_create(comm, 1, &two, &one, 0, new);
    STEP MPI_Cart_sub(comm, &one, new);
    STEP MPI_Graph_create(comm, 2, ends, edges, 0, new);
    STEP MPI_Dist_graph_create(comm, 1, &me, &one, &peer, &one, MPI_INFO_NULL, 0, new);
    STEP MPI_Dist_graph_create_adjacent(comm, 1, &peer, &one, 1, &peer, &one, MPI_INFO_NULL, 0, new);
    STEP {
        MPI_Comm between;
        MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, peer, 0, &between);
        MPI_Intercomm_merge(between, me, new);
        MPI_Comm_free(&between);
    }
    END
    MPI_Comm_size(*new, &size);
    CHECK(size == 2);
    MPI_Comm_free(new);
    MPI_Group_free(&all);
}

CASE(communicators)
{
    cross_each_step(make_communicators);
}

/* From here on, both lanes make their objects side by side, on different parents and in opposite orders. Open MPI
   can spin for ever when it picks two context ids at once, between pthreads too. */
CASE(side_by_side)
{
#ifndef OPEN_MPI
    both_make = true;
#endif
}

static void access_actively(int lane, bool spins)
{
    int value = 10 * step + me, is_over = 0;
    MPI_Win_post(peer_alone, 0, windows[lane]);
    MPI_Win_start(peer_alone, 0, windows[lane]);
    MPI_Put(&value, 1, MPI_INT, peer, 0, 1, MPI_INT, windows[lane]);
    MPI_Win_complete(windows[lane]);
    while (spins && !is_over)
        MPI_Win_test(windows[lane], &is_over);
    if (!spins)
        MPI_Win_wait(windows[lane]);
    CHECK(exposed[lane].value == 10 * step + peer);
}

static void use_windows(int lane)
{
    const MPI_Win window = windows[lane];
    int value = me + 1;
    STEPS
    for (int each = 0; each < 2 - both_make; each++)
        STEP if (is_maker(lane))
            MPI_Win_create(&exposed[each + lane].value, sizeof value, 1, MPI_INFO_NULL, comms[lane],
                           &windows[each + lane]);
    STEP {
        MPI_Win_fence(0, window);
        MPI_Put(&value, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        CHECK(exposed[lane].value == peer + 1);
    }
    STEP access_actively(lane, false);
    STEP access_actively(lane, true);
    /* Each rank holds one window's lock, and gives it up only in its second ULT. Its first wants the other's. */
    STEP {
        if (lane == me) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window);
            exposed[lane].value = -1;
        }
        MPI_Barrier(comms[lane]);
    }
    STEP {
        if (lane == me) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, windows[peer]);
            MPI_Get(&value, 1, MPI_INT, peer, 0, 1, MPI_INT, windows[peer]);
            MPI_Win_flush(peer, windows[peer]);
            MPI_Win_unlock(peer, windows[peer]);
            CHECK(value == 50 + peer);
        } else {
            exposed[me].value = 50 + me;
            MPI_Win_unlock(me, windows[me]);
        }
    }
    STEP MPI_Barrier(comms[lane]);
    STEP MPI_Win_free(&windows[lane]);
    END
}

CASE(one_sided)
{
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &peer_alone);
    cross_each_step(use_windows);
    MPI_Group_free(&peer_alone);
    MPI_Group_free(&all);
}

/* ROMIO lets one thread in at a time, so only lane 0 can make the call. */
static void use_a_file(int lane)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, size = sizeof(int);
    MPI_File *const file = &files[lane];
    MPI_Status status;
    int value = me + 1;
    if (!is_maker(lane))
        return;
#define DONE(call) STEP CHECK(call == MPI_SUCCESS);
    STEPS
    DONE(MPI_File_open(comms[lane], scratch_file(0), mode, MPI_INFO_NULL, file))
    DONE(MPI_File_set_size(*file, 4 * size))
    DONE(MPI_File_set_view(*file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL))
    DONE(MPI_File_write_ordered(*file, &value, 1, MPI_INT, &status))
    DONE(MPI_File_write_at_all(*file, 2 + me, &value, 1, MPI_INT, &status))
    DONE(MPI_File_sync(*file))
    DONE(MPI_Barrier(comms[lane]))
    DONE(MPI_File_sync(*file))
    GIVES(MPI_File_read_at_all(*file, peer, &value, 1, MPI_INT, &status), value == peer + 1)
    GIVES(MPI_File_read_at(*file, 2 + peer, &value, 1, MPI_INT, &status), value == peer + 1)
    DONE(MPI_File_close(file))
    END
}

CASE(file_calls)
{
    cross_each_step(use_a_file);
}

static enum kind { COMMUNICATOR, WINDOW, FILE_HANDLE, NOTHING } kinds[2];

static void make_and_free(int lane)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    void *memory;
    switch (kinds[lane]) {
    case COMMUNICATOR:
        MPI_Comm_split(comms[lane], 0, 0, &made[lane]);
        MPI_Comm_free(&made[lane]);
        break;
    case WINDOW:
        MPI_Win_allocate(64, 1, MPI_INFO_NULL, comms[lane], &memory, &windows[lane]);
        MPI_Win_free(&windows[lane]);
        break;
    case FILE_HANDLE:
        CHECK(MPI_File_open(comms[lane], scratch_file(lane), mode, MPI_INFO_NULL, &files[lane]) == MPI_SUCCESS);
        CHECK(MPI_File_close(&files[lane]) == MPI_SUCCESS);
        break;
    case NOTHING:
        MPI_Barrier(comms[lane]);
    }
    has_ended = true;
}

/* Every pair that MPI itself can make at once: neither makes two files, and Open MPI no two objects at all. */
CASE(kinds_against_each_other)
{
    for (kinds[0] = COMMUNICATOR; kinds[0] < NOTHING; kinds[0]++)
        for (kinds[1] = both_make ? COMMUNICATOR : NOTHING; kinds[1] <= NOTHING; kinds[1]++)
            if (kinds[0] != FILE_HANDLE || kinds[1] != FILE_HANDLE)
                cross_each_step(make_and_free);
}
