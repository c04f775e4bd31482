/*
 * roving.h: a short way to run ULTs, and what a communication library needs beyond abt.h. The functions are in
 * libabt.so.1.
 *
 * Any thread may call them, and only roving_spawn needs a running runtime. A ULT that waits lets other ULTs run, and
 * an OS thread sleeps. An int result is 0 or an errno value, unless the function says otherwise. A timeout is in
 * seconds, and a negative one means none.
 */
#ifndef ROVING_H_INCLUDED
#define ROVING_H_INCLUDED

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Rises by one with each release that adds to this header. Nothing is ever taken away or changed. */
#define ROVING_API_VERSION 2

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Starting and stopping. A failure also prints its cause on standard error. ---- */

/*
 * Starts `workers` OS threads that run ULTs, or with 0 as many as ROVING_WORKERS says. The caller's own thread is the
 * first of them, and the caller becomes a ULT. If a runtime is running already, the call shares that one.
 *
 * Returns EINVAL for a bad count or setting, EBUSY if the running runtime has another count than a `workers` above 0,
 * EAGAIN if the system refuses the threads, and EPERM in a child that was forked from several workers.
 */
int roving_start(int workers);

/*
 * Undoes one of the caller's roving_start calls. The runtime ends at the last stop of the caller that started it, which
 * first waits for every ULT, detached ones too. Anybody else's start does not keep the runtime running.
 *
 * Returns EPERM, and changes nothing, if there is no start to undo, or if a callback tries to end the runtime.
 */
int roving_stop(void);

/* ---- ULTs ---- */

typedef struct roving_ult roving_ult;

/*
 * Runs `body(arg)` as a new ULT. Any worker may start it, and it then stays on that worker's OS thread. Pass `*ult` to
 * roving_join or roving_detach, once. If `ult` is NULL, the ULT is detached from the start.
 *
 * Returns EINVAL if `body` is NULL, EPERM if no runtime is running, and EAGAIN if there is no room for a stack. `*ult`
 * is then NULL. The last two also print their cause.
 */
int roving_spawn(void (*body)(void *), void *arg, roving_ult **ult);
/* Waits for the ULT to end, and frees it. Returns EINVAL for NULL, and EDEADLK if it is the caller. */
int roving_join(roving_ult *ult);
/* Has the ULT freed when it ends. Returns EINVAL for NULL. */
int roving_detach(roving_ult *ult);

/* Lets the worker's other ULTs run. An OS thread offers its CPU to other threads. */
void roving_yield(void);

/* A number, never 0, that tells the caller from every other living ULT and OS thread. In a ULT from roving_spawn it
 * equals that ULT's handle, as an integer. */
uintptr_t roving_self_id(void);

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
