/* The workloads in which one rank has all the waiters, and the other picks the order of their messages. */

#include "bench.h"

#include <stdatomic.h>

/* A waiter that is sent this value ends. */
enum { STOP = 0 };

static int random_below(int bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * bound >> 32;
}

static void number(int *line)
{
    for (int place = 0; place < options.waiters; place++)
        line[place] = place;
}

/* Turns the order in which the waiters began to wait into the order of their messages. */
static void reorder(int *line)
{
    const int count = options.waiters;
    const int swaps = options.order == RANDOM ? count : options.order == REVERSE ? count / 2 : 0;
    for (int place = 0; place < swaps; place++) {
        const int other = options.order == RANDOM ? place + random_below(count - place) : count - 1 - place;
        const int waiter = line[place];
        line[place] = line[other];
        line[other] = waiter;
    }
}

/* Whether rank 1 answers only the last message of a round, and not each message. */
static bool is_burst;

static void answer(uint64_t *message, uint64_t value)
{
    send_value(message, value + 1, options.waiters);
}

static void serve(int waiter)
{
    static atomic_long received;
    struct buffer buffer;
    open_buffer(&buffer);
    for (uint64_t value; (value = receive_value(buffer.message, waiter)) != STOP;) {
        CHECK(value >> 32 == (uint64_t)waiter);
        if (!is_burst || ++received % options.waiters == 0)
            answer(buffer.message, value);
    }
    close_buffer(&buffer);
}

static void serve_by_hand(void)
{
    const int count = options.waiters;
    const struct slots inbox = create_slots(count);
    int *ready = allocate(count, sizeof *ready);
    struct buffer buffer;
    open_buffer(&buffer);
    for (int waiter = 0; waiter < count; waiter++)
        post_receive(inbox, waiter);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int stopped = 0, received = 0, found; stopped < count;) {
        MPI_Waitsome(count, inbox.requests, &found, ready, MPI_STATUSES_IGNORE);
        for (int index = 0; index < found; index++) {
            const uint64_t value = value_of(message_in(inbox, ready[index]));
            CHECK(value == STOP || value >> 32 == (uint64_t)ready[index]);
            if (value == STOP) {
                stopped++;
            } else if (!is_burst) {
                answer(buffer.message, value);
                post_receive(inbox, ready[index]);
            } else if (++received == count) {
                received = 0;
                for (int waiter = 0; waiter < count; waiter++)
                    post_receive(inbox, waiter);
                answer(buffer.message, value);
            }
        }
    }
    close_buffer(&buffer);
    free(ready);
    free_slots(inbox);
}

static int *line;

static void request(uint64_t *message, int round)
{
    const int count = options.waiters;
    /* Backwards, each sweep starts from the waiter that was served last. */
    const bool is_down = options.order == REVERSE && round / count % 2 == 0;
    const int place = options.order == RANDOM ? random_below(count) : round % count;
    const int waiter = is_down ? count - 1 - place : place;
    send_value(message, payload(waiter, round), waiter);
    CHECK(receive_value(message, count) == payload(waiter, round) + 1);
}

static void send_burst(uint64_t *message, int round)
{
    /* Threads wait again in the order in which they were served, but receives by hand are posted from the first. */
    if (options.how != THREADS)
        number(line);
    reorder(line);
    for (int place = 0; place < options.waiters; place++)
        send_value(message, payload(line[place], round), line[place]);
    CHECK((uint32_t)receive_value(message, options.waiters) == payload(0, round) + 1);
}

/* Rank 0 alone decides when to stop, so the waiters are set up only once. */
static double micros_per_call(void (*call)(uint64_t *message, int round))
{
    if (rank == 1) {
        if (options.how == THREADS) {
            struct threads *waiters = spawn(options.waiters, serve);
            MPI_Barrier(MPI_COMM_WORLD);
            join(waiters);
        } else {
            serve_by_hand();
        }
        return 0;
    }
    struct buffer buffer;
    open_buffer(&buffer);
    number(line = allocate(options.waiters, sizeof *line));
    MPI_Barrier(MPI_COMM_WORLD);
    call(buffer.message, 0);
    int rounds = 0;
    double seconds;
    const double began = MPI_Wtime();
    do {
        /* The clock is read seldom, since it costs a good part of a round trip. */
        for (const int end = options.rounds ? options.rounds : rounds + 1 + rounds / 8; rounds < end;)
            call(buffer.message, ++rounds);
        seconds = MPI_Wtime() - began;
    } while (!options.rounds && seconds < options.time * 1e-3);
    for (int place = 0; place < options.waiters; place++)
        send_value(buffer.message, STOP, options.how == THREADS ? line[place] : place);
    free(line);
    close_buffer(&buffer);
    return seconds * 1e6 / rounds;
}

double server(void)
{
    return micros_per_call(request);
}

double burst(void)
{
    is_burst = true;
    return micros_per_call(send_burst) / options.waiters;
}

/* The sends are synchronous, so that no two receives complete together. */
static double run_waitall(int rounds)
{
    const int count = options.waiters;
    const struct slots slots = create_slots(count);
    int *order = allocate(count, sizeof *order);
    double seconds = 0;
    for (int round = 0; round < rounds; round++) {
        number(order);
        reorder(order);
        for (int waiter = 0; rank == 0 && waiter < count; waiter++)
            post_receive(slots, waiter);
        const double began = start_clock();
        if (rank == 0)
            MPI_Waitall(count, slots.requests, MPI_STATUSES_IGNORE);
        for (int place = 0; rank == 1 && place < count; place++) {
            const int waiter = order[place];
            MPI_Ssend(fill(slots.messages, payload(waiter, round)), words, MPI_UINT64_T, peer, waiter, comm_of(waiter));
        }
        seconds += MPI_Wtime() - began;
        for (int waiter = 0; rank == 0 && waiter < count; waiter++)
            CHECK(value_of(message_in(slots, waiter)) == payload(waiter, round));
    }
    free(order);
    free_slots(slots);
    return seconds;
}

double waitall(void)
{
    return micros_per_round(run_waitall) / options.waiters;
}
