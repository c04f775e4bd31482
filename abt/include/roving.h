/*
 * roving.h: what an MPI or a communication library needs beyond abt.h. The functions are in libabt.so.1.
 *
 * Any thread may call them, whether or not a runtime is running. A ULT that waits lets other ULTs run, and an OS
 * thread sleeps. An int result is 0 or an errno value, unless the function says otherwise. A timeout is in seconds,
 * and a negative one means none.
 */
#ifndef ROVING_H_INCLUDED
#define ROVING_H_INCLUDED

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Rises by one with each release that adds to this header. Nothing is ever taken away or changed. */
#define ROVING_API_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Progress: a function that somebody has to call for requests to complete ---- */

typedef struct roving_progress roving_progress;

/* `poll` returns how many events it saw. One thread at a time runs it, so it must not itself wait on this object.
 * A ULT cannot exit inside it, and a cancellation waits until it is out. Returns NULL if `poll` is NULL. */
roving_progress *roving_progress_create(int (*poll)(void *), void *arg);
/* Polls once, unless another thread is doing so. Returns the number of events. */
int roving_progress_poll(roving_progress *progress);
/* No wait may still be using it. NULL is ignored. */
void roving_progress_free(roving_progress *progress);

/* ---- wait_sync: waiting for a number of completions ---- */

/* It may live on the waiter's stack. It must not move between init and destroy. */
typedef struct {
    uint64_t opaque[8];
} roving_wait_sync;

/* Attaches `count` completers. Each must later complete or detach, once, from any thread; once more aborts. */
void roving_wait_sync_init(roving_wait_sync *sync, unsigned count);
/* `status` is 0 for success, or else an error code of the caller's. A waiter sees all that the completer wrote. */
void roving_wait_sync_complete(roving_wait_sync *sync, int status);
void roving_wait_sync_detach(roving_wait_sync *sync);
/* Ends, with the error `status`, the waits on every unfinished wait_sync that has been initialised by now. */
void roving_wait_sync_fail_all(int status);

/*
 * While they wait, the waiters on one `progress` take turns to poll it. It may be NULL.
 *
 * wait       returns 0 when all have completed, or the first error at once.
 * wait_any   returns 0 when one has completed, or the first error at once.
 * wait_for   is wait with a timeout. It returns ETIMEDOUT, or else 0 and sets `*status`. A timeout of 0 polls once.
 * drain      returns when no completer is attached, whatever the errors.
 */
int roving_wait_sync_wait(roving_wait_sync *sync, roving_progress *progress);
int roving_wait_sync_wait_any(roving_wait_sync *sync, roving_progress *progress);
int roving_wait_sync_wait_for(roving_wait_sync *sync, roving_progress *progress, double timeout, int *status);
void roving_wait_sync_drain(roving_wait_sync *sync, roving_progress *progress);

/* Waits for the completers that are still attached, without polling. The memory may then be reused. */
void roving_wait_sync_destroy(roving_wait_sync *sync);

/* ---- Blocking without holding up a stream ---- */

typedef struct roving_service roving_service;

/* Runs `body` on a new OS thread that never runs a ULT, and starts with asynchronous signals blocked. */
int roving_service_spawn(const char *name, void (*body)(void *), void *arg, roving_service **service);
/* Waits for the thread to end, and frees `service`. */
int roving_service_join(roving_service *service);

/* Runs `body`, which may block in the kernel, where that holds up no ULT, and waits for it. */
int roving_offload(void (*body)(void *), void *arg);

/* Waits until `fd` is ready. `events` is POLLIN, POLLOUT or both. Returns ETIMEDOUT if the time runs out. */
int roving_fd_wait(int fd, int events, double timeout);

int roving_sleep(double seconds);

/* ---- The caller ---- */

/* Returns 1 on the OS thread that last started the runtime, in any of its ULTs, and else 0. Before any start, that
 * thread is the process's first. */
int roving_is_thread_main(void);

/* The calling ULT's name, which overflow reports and dumps show; NULL removes it. Outside a ULT these return EPERM.
 * `get` returns ERANGE if `size` bytes cannot hold the name and its NUL. A ULT with no name gives "". */
int roving_ult_set_name(const char *name);
int roving_ult_get_name(char *name, size_t size);

/* ---- Diagnosis ---- */

/* Writes every ULT's name, worker, state, wait and backtrace to `out`, and flushes it. Any thread may call this, but no
 * signal handler: for that, set ROVING_DUMP_SIGNAL. */
int roving_dump(FILE *out);

typedef struct {
    uint64_t switches;     /* from one stack to another */
    uint64_t steals;       /* between the workers of a Rust program; not from ABT pools */
    uint64_t parks;        /* waits that left the stream until they were woken */
    uint64_t stack_bytes;  /* the address space that is mapped for stacks now */
    uint64_t reserved[12]; /* zero, until a later release counts more */
} roving_counters;

int roving_get_counters(roving_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
