/* Usage: pairs ults|blocking|pipelined|phased|blocked PAIRS
 * Prints microseconds per 8-byte message while each pair plays ping-pong, under its own tag on one communicator.
 * `ults` has a ULT for each pair, and `blocked` has those beside 4,095 that wait on another communicator. The rest are
 * written by hand, on one thread. Each pair makes one round trip before the clock starts. */

#include <abt.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKED = 4095 };

static int serves, peer, pairs, rounds, waiting;
static double began, ended;
static ABT_barrier warm;
static MPI_Comm other;

/* What is sent out in one round trip. The answer is one more. */
static int64_t payload(int pair, int round)
{
    return (int64_t)pair << 32 | 2 * round;
}

static void check(int holds)
{
    if (!holds)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void send_word(int64_t word, int pair)
{
    MPI_Send(&word, 1, MPI_INT64_T, peer, pair, MPI_COMM_WORLD);
}

static void round_trip(int pair, int round)
{
    int64_t word;
    if (serves)
        send_word(payload(pair, round), pair);
    MPI_Recv(&word, 1, MPI_INT64_T, peer, pair, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(word == payload(pair, round) + serves);
    if (!serves)
        send_word(word + 1, pair);
}

static void play(void *pair)
{
    static int done;
    round_trip((intptr_t)pair, 0);
    ABT_barrier_wait(warm);
    if (!began)
        began = MPI_Wtime();
    for (int round = 1; round <= rounds; round++)
        round_trip((intptr_t)pair, round);
    if (++done == pairs)
        ended = MPI_Wtime();
}

static ABT_thread *spawn_all(void (*body)(void *), int count)
{
    ABT_thread *ults = calloc(count, sizeof *ults);
    ABT_pool pool;
    ABT_self_get_last_pool(&pool);
    for (intptr_t index = 0; index < count; index++)
        check(ABT_thread_create(pool, body, (void *)index, ABT_THREAD_ATTR_NULL, &ults[index]) == ABT_SUCCESS);
    return ults;
}

static void join_all(ABT_thread *ults, int count)
{
    for (int index = 0; index < count; index++)
        ABT_thread_free(&ults[index]);
    free(ults);
}

static void ults(void)
{
    ABT_barrier_create(pairs, &warm);
    join_all(spawn_all(play, pairs), pairs);
    ABT_barrier_free(&warm);
}

static void stay_blocked(void *tag)
{
    waiting++;
    MPI_Recv(NULL, 0, MPI_INT, peer, (intptr_t)tag, other, MPI_STATUS_IGNORE);
}

static void blocked(void)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    ABT_thread *sleepers = spawn_all(stay_blocked, BLOCKED);
    while (waiting < BLOCKED)
        ABT_self_yield();
    ults();
    for (int tag = 0; tag < BLOCKED; tag++)
        MPI_Send(NULL, 0, MPI_INT, peer, tag, other);
    join_all(sleepers, BLOCKED);
    MPI_Comm_free(&other);
}

static void time_rounds(void (*play_round)(int round))
{
    play_round(0);
    began = MPI_Wtime();
    for (int round = 1; round <= rounds; round++)
        play_round(round);
    ended = MPI_Wtime();
}

static void blocking_round(int round)
{
    for (int pair = 0; pair < pairs; pair++)
        round_trip(pair, round);
}

/* The receives' words and requests, and then the sends'. */
static int64_t *words;
static MPI_Request *requests;

static void post(int pair)
{
    MPI_Irecv(&words[pair], 1, MPI_INT64_T, peer, pair, MPI_COMM_WORLD, &requests[pair]);
}

/* Answers each message as it arrives. */
static void pipelined_round(int round)
{
    for (int pair = 0; round == 0 && pair < pairs; pair++)
        post(pair);
    for (int pair = 0; round == 0 && serves && pair < pairs; pair++)
        send_word(payload(pair, 0), pair);
    for (int pair = 0; pair < pairs; pair++) {
        MPI_Wait(&requests[pair], MPI_STATUS_IGNORE);
        const int64_t word = words[pair];
        check(word == payload(pair, round) + serves);
        if (round < rounds)
            post(pair);
        if (round < rounds || !serves)
            send_word(word + 1, pair);
    }
}

/* Waits for all of a round's messages together. */
static void phased_round(int round)
{
    for (int pair = 0; pair < pairs; pair++)
        post(pair);
    if (!serves)
        MPI_Waitall(pairs, requests, MPI_STATUSES_IGNORE);
    for (int pair = 0; pair < pairs; pair++) {
        words[pairs + pair] = payload(pair, round) + !serves;
        MPI_Isend(&words[pairs + pair], 1, MPI_INT64_T, peer, pair, MPI_COMM_WORLD, &requests[pairs + pair]);
    }
    MPI_Waitall(2 * pairs, requests, MPI_STATUSES_IGNORE);
    for (int pair = 0; pair < pairs; pair++)
        check(words[pair] == payload(pair, round) + serves);
}

int main(int argc, char **argv)
{
    if (argc != 3 || (pairs = atoi(argv[2])) < 1) {
        fprintf(stderr, "usage: %s ults|blocking|pipelined|phased|blocked PAIRS\n", argv[0]);
        return 2;
    }
    const char *const how = argv[1];
    int provided, rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    serves = rank == 0, peer = 1 - rank, rounds = 300000 / pairs < 4 ? 4 : 300000 / pairs;
    words = calloc(2 * pairs, sizeof *words), requests = calloc(2 * pairs, sizeof *requests);
    MPI_Barrier(MPI_COMM_WORLD);

    if (strcmp(how, "blocking") == 0) {
        time_rounds(blocking_round);
    } else if (strcmp(how, "pipelined") == 0) {
        time_rounds(pipelined_round);
    } else if (strcmp(how, "phased") == 0) {
        time_rounds(phased_round);
    } else {
        ABT_init(0, NULL);
        (strcmp(how, "blocked") == 0 ? blocked : ults)();
        ABT_finalize();
    }
    if (serves)
        printf("%.4f\n", (ended - began) * 1e6 / 2 / pairs / rounds);
    MPI_Finalize();
    return 0;
}
