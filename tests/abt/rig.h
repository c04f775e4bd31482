/* The set-up, the bodies and the probes that tests share. */
#ifndef RIG_H
#define RIG_H

#include "harness.h"

#define UNUSED __attribute__((unused))

/* Starts a runtime, and returns the primary stream's pool. */
ABT_pool start(void);

ABT_pool own_pool(void);
ABT_pool new_pool(void);
ABT_xstream new_stream(ABT_sched_predef rule, int count, ABT_pool *pools);
ABT_thread spawn_in(ABT_pool pool, void (*body)(void *), void *arg);
ABT_thread_state state_of(ABT_thread thread);
int own_rank(void);

/* Queues a ULT, or a tasklet, behind the caller. */
ABT_thread start_ult(void (*body)(void *), void *arg);
ABT_task start_tasklet(void (*body)(void *), void *arg);

/* Yields until the ULT is in that state. */
void await_state(ABT_thread thread, ABT_thread_state state);

/* A record of the order of events on one stream. The two bodies note their argument, a string. */
void note(const char *text);
void note_arg(void *text);
void yield_and_note(void *text);
#define NOTED(text) CHECK(has_noted(text))
bool has_noted(const char *text);

/* Bodies: nothing; adding one to an atomic_int; yielding until an atomic_int is set; suspending once; joining. */
void do_nothing(void *);
void count_up(void *counter);
void yield_until_set(void *flag);
void suspend_once(void *);
void join_arg(void *thread);

/* The CPU time that the process has used, in seconds. */
double cpu_seconds(void);

/* The time on CLOCK_REALTIME after so many seconds. */
struct timespec seconds_from_now(double seconds);

/* Runs `body` in a child process, and returns its wait status, with what it wrote to standard error in `text`. */
int run_in_child(void (*body)(void), char *text, size_t size);

#endif
