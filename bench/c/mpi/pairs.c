/* The workloads in which each waiter talks to the waiter of the same number on the other rank. */

#include "bench.h"

static void round_trip(uint64_t *message, int waiter, int round)
{
    if (rank == 0)
        send_value(message, payload(waiter, round), waiter);
    CHECK(receive_value(message, waiter) == payload(waiter, round) + peer);
    if (rank == 1)
        send_value(message, payload(waiter, round) + 1, waiter);
}

static void play(int waiter, int first, int end)
{
    struct buffer buffer;
    open_buffer(&buffer);
    for (int round = first; round < end; round++)
        round_trip(buffer.message, waiter, round);
    close_buffer(&buffer);
}

static void swap(int waiter, int first, int end)
{
    struct buffer out, in;
    open_buffer(&out);
    open_buffer(&in);
    for (int round = first; round < end; round++) {
        MPI_Sendrecv(fill(out.message, payload(waiter, round) + rank), words, MPI_UINT64_T, peer, waiter, in.message,
                     words, MPI_UINT64_T, source(), waiter, comm_of(waiter), MPI_STATUS_IGNORE);
        CHECK(value_of(in.message) == payload(waiter, round) + peer);
    }
    close_buffer(&out);
    close_buffer(&in);
}

/* The same two by hand. A rank that `answers` sends only what it has been sent. */
static struct slots inbox, outbox;
static bool answers;

static void in_turn(int first, int end)
{
    for (int round = first; round < end; round++)
        for (int waiter = 0; waiter < options.waiters; waiter++)
            round_trip(outbox.messages, waiter, round);
}

/* Sends a waiter's next message as soon as its last is in. Blocking sends never overfill the transport. */
static void pipelined(int first, int end)
{
    for (int waiter = 0; waiter < options.waiters; waiter++)
        post_receive(inbox, waiter);
    for (int waiter = 0; !answers && waiter < options.waiters; waiter++)
        send_value(outbox.messages, payload(waiter, first) + rank, waiter);
    for (int round = first; round < end; round++) {
        for (int waiter = 0; waiter < options.waiters; waiter++) {
            MPI_Wait(&inbox.requests[waiter], MPI_STATUS_IGNORE);
            CHECK(value_of(message_in(inbox, waiter)) == payload(waiter, round) + peer);
            if (round + 1 < end)
                post_receive(inbox, waiter);
            if (round + 1 < end || answers)
                send_value(outbox.messages, payload(waiter, round + !answers) + rank, waiter);
        }
    }
}

/* Waits for all of a round's messages together. */
static void phased(int first, int end)
{
    for (int round = first; round < end; round++) {
        for (int waiter = 0; waiter < options.waiters; waiter++)
            post_receive(inbox, waiter);
        if (answers)
            MPI_Waitall(options.waiters, inbox.requests, MPI_STATUSES_IGNORE);
        for (int waiter = 0; waiter < options.waiters; waiter++)
            post_send(outbox, payload(waiter, round) + rank, waiter);
        MPI_Waitall(options.waiters, outbox.requests, MPI_STATUSES_IGNORE);
        if (!answers)
            MPI_Waitall(options.waiters, inbox.requests, MPI_STATUSES_IGNORE);
        for (int waiter = 0; waiter < options.waiters; waiter++)
            CHECK(value_of(message_in(inbox, waiter)) == payload(waiter, round) + peer);
    }
}

static double run_by_hand(int rounds)
{
    void (*const run)(int, int) = options.how == BLOCKING ? in_turn : options.how == PIPELINED ? pipelined : phased;
    inbox = create_slots(options.waiters);
    outbox = create_slots(options.waiters);
    run(0, 1);
    const double began = start_clock();
    run(1, 1 + rounds);
    const double seconds = MPI_Wtime() - began;
    free_slots(inbox);
    free_slots(outbox);
    return seconds;
}

static double micros_per_waiter(void (*body)(int waiter, int first, int end))
{
    const double micros = options.how == THREADS ? micros_per_round_of_waiters(body) : micros_per_round(run_by_hand);
    return micros / options.waiters;
}

double pingpong(void)
{
    answers = rank == 1;
    return micros_per_waiter(play) / 2;
}

double sendrecv(void)
{
    return micros_per_waiter(swap);
}

static int rounds_with_gaps(void)
{
    return options.rounds ? options.rounds : 1 + options.time * 1000L / (options.gap + 500);
}

/* Rank 0 spins through each gap, so that only the other rank's delay counts. */
static double median_after_gaps(void (*call)(uint64_t *message, int waiter, int round))
{
    const int rounds = rounds_with_gaps();
    double *micros = allocate(rounds, sizeof *micros);
    struct buffer buffer;
    open_buffer(&buffer);
    for (int round = 0; round < rounds; round++) {
        for (const double end = MPI_Wtime() + options.gap * 1e-6; rank == 0 && MPI_Wtime() < end;)
            continue;
        const double began = MPI_Wtime();
        call(buffer.message, 0, round);
        micros[round] = (MPI_Wtime() - began) * 1e6;
    }
    const double figure = median(micros, rounds);
    close_buffer(&buffer);
    free(micros);
    return figure;
}

double silence(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return median_after_gaps(round_trip);
}

static void send_synchronously(uint64_t *message, int waiter, int round)
{
    MPI_Ssend(fill(message, payload(waiter, round)), words, MPI_UINT64_T, peer, waiter, comm_of(waiter));
}

double ssend(void)
{
    const int rounds = rounds_with_gaps(), done_tag = options.waiters;
    const struct slots slots = create_slots(rounds + 1);
    uint64_t *const done = message_in(slots, rounds);
    double figure = 0;
    for (int round = 0; rank == 1 && round < rounds; round++)
        MPI_Irecv(message_in(slots, round), words, MPI_UINT64_T, source(), 0, comm_of(0), &slots.requests[round]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        figure = median_after_gaps(send_synchronously);
        send_value(done, 1, done_tag);
    } else {
        CHECK(receive_value(done, done_tag) == 1);
        MPI_Waitall(rounds, slots.requests, MPI_STATUSES_IGNORE);
        for (int round = 0; round < rounds; round++)
            CHECK(value_of(message_in(slots, round)) == payload(0, round));
    }
    free_slots(slots);
    return figure;
}
