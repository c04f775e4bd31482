/* One sample of a workload, on two ranks: PROGRAM WORKLOAD [KEY=VALUE...]
 *
 * Built with WITH_ULTS, a waiter is a ULT. Built without, it is a pthread, and the program knows nothing of Roving.
 * The workloads and the options are in the tables below. bench/src/bin/mpi has the same ones in Rust. */

#include "bench.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct options options = {
    .waiters = 1, .order = RANDOM, .size = 8, .comms = 1, .workers = 1,
    .time = 150, .cells = 16384, .work = 10000, .is_multiple = true,
};
int rank, peer, words;

static const struct workload {
    const char *name;
    double (*measure)(void);
    /* A bit for each way of writing it by hand. */
    int by_hand;
    const char *about;
} workloads[] = {
    {"server", server, 1 << WAITSOME, "us per round trip; one request at a time, to one of the waiters"},
    {"burst", burst, 1 << WAITSOME, "us per message; one to each waiter, and then one answer"},
    {"pingpong", pingpong, 1 << BLOCKING | 1 << PIPELINED | 1 << PHASED, "us per message; i plays with i"},
    {"sendrecv", sendrecv, 1 << PIPELINED | 1 << PHASED, "us per exchange; i swaps with i"},
    {"waitall", waitall, 0, "us per request; MPI_Waitall on `waiters` receives that complete one by one"},
    {"ssend", ssend, 0, "median us; MPI_Ssend, after each gap, to a rank that waits for something else"},
    {"silence", silence, 0, "median us; a round trip after each gap"},
    {"allreduce", allreduce, 1 << BLOCKING | 1 << PIPELINED, "us per reduction; a communicator for each waiter"},
    {"stencil", stencil, 1 << PIPELINED, "us per block and step; halos, stencil and allreduce in each waiter"},
    {"compute", compute, 0, "us per slice of work and yield"},
    {"added-pingpong", added_pingpong, 0, "time of the interposed calls over that of the stock ones"},
    {"added-allreduce", added_allreduce, 0, "the same"},
};

static const struct option {
    const char *key;
    int *value;
    /* The least number that it takes, or else its words. */
    int least;
    const char *words, *about;
} keys[] = {
    {"how", &options.how, 0, "threads|blocking|pipelined|phased|waitsome", "a thread for each waiter, or by hand"},
    {"waiters", &options.waiters, 1, NULL, "on each rank that has any"},
    {"order", &options.order, 0, "forward|reverse|random", "of the messages of server, burst and waitall"},
    {"size", &options.size, 1, NULL, "bytes in a message, rounded up to a multiple of 8"},
    {"source", &options.any_source, 0, "peer|any", "what a receive names"},
    {"receive", &options.receive, 0, "recv|irecv|probe|mprobe", "how a thread receives"},
    {"comms", &options.comms, 1, NULL, "communicators that the waiters are dealt to"},
    {"workers", &options.workers, 1, NULL, "streams that the ULTs are dealt to"},
    {"unwanted", &options.unwanted, 0, NULL, "messages that lie unreceived on each rank"},
    {"blocked", &options.blocked, 0, NULL, "more threads, blocked in receives on another communicator"},
    {"posted", &options.posted, 0, NULL, "how many of those call MPI_Irecv and MPI_Wait"},
    {"rounds", &options.rounds, 0, NULL, "timed rounds; with 0, as many as fit in the time"},
    {"time", &options.time, 1, NULL, "ms to measure for"},
    {"late", &options.late, 0, NULL, "ms by which rank 0 starts late, which are not counted"},
    {"gap", &options.gap, 0, NULL, "us between the calls of ssend and silence"},
    {"cells", &options.cells, 256, NULL, "in a block of stencil, an even number"},
    {"work", &options.work, 1, NULL, "multiplications in a slice of compute"},
    {"level", &options.is_multiple, 0, "single|multiple", "the thread level"},
};

static _Noreturn void usage(const char *wrong)
{
    fprintf(stderr, "cannot use \"%s\". The arguments are WORKLOAD [KEY=VALUE...]\n", wrong);
    for (size_t index = 0; index < COUNT(workloads); index++)
        fprintf(stderr, "  %-16s %s\n", workloads[index].name, workloads[index].about);
    for (const struct option *key = keys; key < keys + COUNT(keys); key++)
        fprintf(stderr, "  %s=%s: %s\n", key->key, key->words ? key->words : "N", key->about);
    exit(2);
}

/* Gives the place of `word` in a list such as "one|two", or -1. */
static int place_in(const char *list, const char *word)
{
    for (int place = 0;; place++) {
        const size_t length = strcspn(list, "|");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return place;
        if (!list[length])
            return -1;
        list += length + 1;
    }
}

static void set_option(const char *argument)
{
    for (const struct option *key = keys; key < keys + COUNT(keys); key++) {
        const size_t length = strlen(key->key);
        if (strncmp(argument, key->key, length) != 0 || argument[length] != '=')
            continue;
        const char *text = argument + length + 1;
        char *end;
        const long value = key->words ? place_in(key->words, text) : strtol(text, &end, 10);
        if (value < key->least || value > INT_MAX - 8 || (!key->words && (end == text || *end)))
            break;
        *key->value = value;
        return;
    }
    usage(argument);
}

static const struct workload *parse(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    for (int index = 2; index < argc; index++)
        set_option(argv[index]);
    for (const struct workload *workload = workloads; workload < workloads + COUNT(workloads); workload++) {
        if (strcmp(name, workload->name) != 0)
            continue;
        if (options.how != THREADS && !(workload->by_hand & 1 << options.how))
            usage("how");
        return workload;
    }
    usage(name);
}

void fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: on rank %d, this does not hold: %s\n", file, line, rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *allocate(size_t count, size_t size)
{
    void *memory = malloc(count * size);
    CHECK(memory);
    /* The compiler would turn malloc and memset into calloc, which touches nothing. */
    explicit_bzero(memory, count * size);
    return memory;
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

double median(double *values, int count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2)
            result *= base;
    return result;
}

double start_clock(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && options.late)
        usleep(1000 * options.late);
    return MPI_Wtime();
}

/* Both ranks must know the count beforehand, so longer and longer runs find the count that fills the time. */
double micros_per_round(double (*run)(int rounds))
{
    const double wanted = options.time * 1e-3;
    for (int rounds = options.rounds ? options.rounds : 1;;) {
        double seconds = run(rounds);
        MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        if (options.rounds || seconds > wanted / 2)
            return seconds * 1e6 / rounds;
        rounds *= seconds < wanted / 100 ? 100 : wanted / seconds;
    }
}

static struct {
    void (*body)(int waiter, int first, int end);
    int rounds;
    atomic_int done;
    double ended;
} timed;

static void run_waiter(int waiter)
{
    timed.body(waiter, 0, 1);
    /* Between these two, the main thread starts the clock. */
    wait_at_barrier();
    wait_at_barrier();
    timed.body(waiter, 1, 1 + timed.rounds);
    if (++timed.done == options.waiters)
        timed.ended = MPI_Wtime();
    /* No thread's exit is timed. */
    wait_at_barrier();
}

static double run_waiters(int rounds)
{
    timed.rounds = rounds;
    timed.done = 0;
    create_barrier(options.waiters + 1);
    struct threads *waiters = spawn(options.waiters, run_waiter);
    wait_at_barrier();
    const double began = start_clock();
    wait_at_barrier();
    wait_at_barrier();
    join(waiters);
    free_barrier();
    return timed.ended - began;
}

double micros_per_round_of_waiters(void (*body)(int waiter, int first, int end))
{
    timed.body = body;
    return micros_per_round(run_waiters);
}

static MPI_Comm idle_comm;

static void stay_blocked(int tag)
{
    int word;
    if (tag < options.posted) {
        MPI_Request request;
        MPI_Irecv(&word, 1, MPI_INT, peer, tag, idle_comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&word, 1, MPI_INT, peer, tag, idle_comm, MPI_STATUS_IGNORE);
    }
    CHECK(word == tag);
}

static double beside_blocked(double (*measure)(void))
{
    MPI_Comm_dup(MPI_COMM_WORLD, &idle_comm);
    struct threads *blocked = spawn(options.blocked, stay_blocked);
    const double figure = measure();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int tag = 0; tag < options.blocked; tag++)
        MPI_Send(&tag, 1, MPI_INT, peer, tag, idle_comm);
    join(blocked);
    MPI_Comm_free(&idle_comm);
    return figure;
}

int main(int argc, char **argv)
{
    const struct workload *workload = parse(argc, argv);
    if (workload->measure == allreduce || workload->measure == stencil)
        options.comms = options.waiters;
    words = (options.size + 7) / 8;

    int provided, size;
    const int level = options.is_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    start_runtime();
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size == 2 && provided >= level);
    peer = 1 - rank;
    comms = allocate(options.comms, sizeof *comms);
    for (int index = 0; index < options.comms; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);

    /* The tag before this one is for answers. */
    const int unwanted_tag = options.waiters + 1;
    for (int index = 0; index < options.unwanted; index++)
        MPI_Send(NULL, 0, MPI_INT, peer, unwanted_tag, comm_of(index));
    const double figure = options.blocked ? beside_blocked(workload->measure) : workload->measure();
    for (int index = 0; index < options.unwanted; index++)
        MPI_Recv(NULL, 0, MPI_INT, peer, unwanted_tag, comm_of(index), MPI_STATUS_IGNORE);

    for (int index = 0; index < options.comms; index++)
        MPI_Comm_free(&comms[index]);
    /* MPICH 4.0 over TCP can hang if one rank finalises while the other still polls. */
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(20000);
    MPI_Finalize();
    stop_runtime();
    if (rank == 0)
        printf("%.4f\n", figure);
    return 0;
}
