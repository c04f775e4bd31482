/* What the parts of the C benchmark share. main.c says how to run it. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* The values of the options that take a word, in the order of main.c's lists. */
enum { THREADS, BLOCKING, PIPELINED, PHASED, WAITSOME };
enum { FORWARD, REVERSE, RANDOM };
enum { RECV, IRECV, PROBE, MPROBE };

extern struct options {
    int how, waiters, order, size, any_source, receive, comms, workers, unwanted, blocked, posted;
    int rounds, time, late, gap, cells, work, is_multiple;
} options;

extern int rank, peer;
/* The length of a message, in 64-bit words. */
extern int words;

/* main.c */

#define CHECK(holds) ((holds) ? (void)0 : fail(__FILE__, __LINE__, #holds))
_Noreturn void fail(const char *file, int line, const char *what);
/* Zeroed memory whose pages have been touched. */
void *allocate(size_t count, size_t size);
/* Gives the microseconds a round takes. `run` sets up, makes so many rounds, and gives the seconds that they took. */
double micros_per_round(double (*run)(int rounds));
/* The same for a waiter each, which calls `body` for a round to warm up and again for the timed rounds. */
double micros_per_round_of_waiters(void (*body)(int waiter, int first, int end));
/* Waits for the peer, is as late as the options say, and gives the time. */
double start_clock(void);
double median(double *values, int count);
uint64_t power(uint64_t base, uint64_t exponent);

/* threads.c */

extern const bool has_ults;
void start_runtime(void);
void stop_runtime(void);
void yield(void);
struct threads;
/* Returns once each thread has started. */
struct threads *spawn(int count, void (*body)(int index));
void join(struct threads *threads);
void create_barrier(int count);
void wait_at_barrier(void);
void free_barrier(void);

/* messages.c. A waiter's number is its tag, and picks its communicator. */

extern MPI_Comm *comms;

static inline MPI_Comm comm_of(int waiter)
{
    return options.comms == 1 ? comms[0] : comms[waiter % options.comms];
}

static inline int source(void)
{
    return options.any_source ? MPI_ANY_SOURCE : peer;
}

/* What a waiter is sent in a round. It is never zero, and the answer is one more. */
static inline uint64_t payload(int waiter, int round)
{
    return (uint64_t)waiter << 32 | (2 * (uint32_t)round + 2);
}

/* A message has its value at both ends, so that a short one shows. */
static inline uint64_t *fill(uint64_t *message, uint64_t value)
{
    message[0] = message[words - 1] = value;
    return message;
}

static inline uint64_t value_of(const uint64_t *message)
{
    CHECK(message[0] == message[words - 1]);
    return message[0];
}

/* One message's room. A word stays on the stack, where a program would keep it. */
struct buffer {
    uint64_t *message, word;
};
void open_buffer(struct buffer *buffer);
void close_buffer(struct buffer *buffer);
void send_value(uint64_t *message, uint64_t value, int waiter);
uint64_t receive_value(uint64_t *message, int waiter);

/* A message and a request for each waiter. */
struct slots {
    uint64_t *messages;
    MPI_Request *requests;
};
struct slots create_slots(int count);
void free_slots(struct slots slots);
void post_receive(struct slots slots, int waiter);
void post_send(struct slots slots, uint64_t value, int waiter);

static inline uint64_t *message_in(struct slots slots, int waiter)
{
    return slots.messages + (size_t)waiter * words;
}

/* The workloads. Each gives its figure on rank 0. */

double server(void), burst(void), waitall(void);
double pingpong(void), sendrecv(void), ssend(void), silence(void);
double allreduce(void), stencil(void), compute(void);
double added_pingpong(void), added_allreduce(void);
