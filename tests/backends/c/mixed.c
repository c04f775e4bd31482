/* Usage: mixed STREAMS
 * MPI calls from ULTs and pthreads together, on two ranks of an MPI that is built on abt.h. */

#include <abt.h>
#include <dirent.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

enum { MAX_STREAMS = 16, PTHREADS = 2, ULTS = 8, ACTORS = PTHREADS + ULTS, CROWD = 1000, ROUNDS = 5 };

static int rank, peer, stream_count;
static ABT_pool pools[MAX_STREAMS];
/* One for each actor, since calls that are collective on one communicator must not overlap. */
static MPI_Comm comms[ACTORS];

static void fail(const char *text, int line)
{
    fprintf(stderr, "rank %d, line %d: %s does not hold\n", rank, line, text);
    exit(1);
}

struct actor {
    void (*body)(int id);
    int id;
    pthread_t pthread;
    ABT_thread ult;
};

static void run_ult(void *arg)
{
    struct actor *actor = arg;
    actor->body(actor->id);
}

static void *run_pthread(void *arg)
{
    run_ult(arg);
    return NULL;
}

static int stream_of(int id)
{
    return (id - PTHREADS) % stream_count;
}

/* The first ids are pthreads. The ranks start theirs in opposite orders, so none finishes unless waiters yield. */
static void run_together(const char *name, void (*body)(int), int count)
{
    struct actor *actors = calloc(count, sizeof *actors);
    for (int i = 0; i < count; i++) {
        int id = rank == 0 ? i : count - 1 - i;
        struct actor *actor = &actors[id];
        *actor = (struct actor){.body = body, .id = id};
        if (id < PTHREADS)
            CHECK(pthread_create(&actor->pthread, NULL, run_pthread, actor) == 0);
        else
            CHECK(ABT_thread_create(pools[stream_of(id)], run_ult, actor, ABT_THREAD_ATTR_NULL, &actor->ult) == 0);
    }
    for (int id = count - 1; id >= 0; id--)
        CHECK((id < PTHREADS ? pthread_join(actors[id].pthread, NULL) : ABT_thread_free(&actors[id].ult)) == 0);
    free(actors);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("ok %s\n", name);
    fflush(stdout);
}

/* Half the actors receive first, and what they wait for is sent by the other half, on the other rank. */
static void exchange(int id, int count, int length)
{
    int *message = calloc(length, sizeof *message), partner = count - 1 - id;
    for (int turn = 0; turn < 2; turn++) {
        if ((id < partner) == (turn == 0)) {
            MPI_Recv(message, length, MPI_INT, peer, id, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(message[0] == partner && message[length - 1] == peer);
        } else {
            message[0] = id;
            message[length - 1] = rank;
            MPI_Send(message, length, MPI_INT, peer, partner, MPI_COMM_WORLD);
        }
    }
    free(message);
}

static void small_messages(int id)
{
    exchange(id, CROWD, 2);
}

static void large_messages(int id)
{
    exchange(id, ACTORS, 1 << 18);
}

/* Open MPI's probe reads the message after unlocking, so this is safe only for ULTs that one stream runs in turn. */
static void probes(int id)
{
    for (int round = 0; id >= PTHREADS && stream_of(id) == 0 && round < 500; round++) {
        int message = round, length;
        MPI_Status status;
        if (rank == 0) {
            MPI_Send(&message, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
            continue;
        }
        MPI_Probe(peer, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &length);
        CHECK(length == 1);
        MPI_Recv(&message, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void collectives(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        int mine = id + round + 100 * rank, sum, both[2], shared = mine;
        MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comms[id]);
        MPI_Allgather(&mine, 1, MPI_INT, both, 1, MPI_INT, comms[id]);
        MPI_Bcast(&shared, 1, MPI_INT, 1, comms[id]);
        MPI_Barrier(comms[id]);
        CHECK(sum == 2 * (id + round) + 100 && both[0] == id + round && both[1] == shared && shared == both[0] + 100);
    }
}

static void communicators(int id)
{
    MPI_Comm copy, reversed;
    int new_rank, root = rank;
    MPI_Comm_dup(comms[id], &copy);
    MPI_Comm_split(copy, 0, -rank, &reversed);
    MPI_Comm_rank(reversed, &new_rank);
    MPI_Bcast(&root, 1, MPI_INT, 0, reversed);
    CHECK(new_rank == peer && root == 1);
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&copy);
}

static void windows(int id)
{
    MPI_Win window;
    int *cell, mine = 10 * id + rank, fetched;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, comms[id], &cell, &window);

    MPI_Win_fence(0, window);
    MPI_Put(&mine, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(*cell == 10 * id + peer);
    MPI_Barrier(comms[id]);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Get(&fetched, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
    MPI_Win_unlock(peer, window);
    CHECK(fetched == mine);
    MPI_Barrier(comms[id]);
    MPI_Win_free(&window);
}

static int is_thread_main(void)
{
    int answer;
    MPI_Is_thread_main(&answer);
    return answer;
}

/* Open MPI means the OS thread that initialised it, and MPICH the ULT. */
static void main_thread(int id)
{
#ifdef OPEN_MPI
    CHECK(is_thread_main() == (id >= PTHREADS && stream_of(id) == 0));
#else
    (void)id;
    CHECK(!is_thread_main());
#endif
}

static int count_os_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(int argc, char **argv)
{
    stream_count = argc > 1 ? atoi(argv[1]) : 0;
    CHECK(stream_count >= 1 && stream_count <= MAX_STREAMS);

    /* The MPI starts the runtime by itself. */
    int provided, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(provided == MPI_THREAD_MULTIPLE && size == 2 && ABT_initialized() == ABT_SUCCESS && is_thread_main());
    peer = 1 - rank;
    if (rank == 0)
        printf("OS threads after MPI_Init: %d\n", count_os_threads());

    ABT_xstream streams[MAX_STREAMS];
    for (int i = 0; i < stream_count; i++) {
        CHECK((i == 0 ? ABT_xstream_self(&streams[i]) : ABT_xstream_create(ABT_SCHED_NULL, &streams[i])) == 0);
        CHECK(ABT_xstream_get_main_pools(streams[i], 1, &pools[i]) == 0);
    }
    for (int id = 0; id < ACTORS; id++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[id]);

    run_together("MPI_Is_thread_main", main_thread, ACTORS);
    run_together("crossed small messages", small_messages, CROWD);
    run_together("crossed large messages", large_messages, ACTORS);
    run_together("probes for one tag", probes, ACTORS);
    run_together("collectives", collectives, ACTORS);
    run_together("communicators", communicators, ACTORS);
    run_together("windows", windows, ACTORS);

    for (int id = 0; id < ACTORS; id++)
        MPI_Comm_free(&comms[id]);
    for (int i = 1; i < stream_count; i++)
        CHECK(ABT_xstream_free(&streams[i]) == 0);
    MPI_Finalize();
    return 0;
}
