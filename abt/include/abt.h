/*
 * abt.h: the Argobots interface, as Roving implements it.
 *
 * It is binary compatible with Argobots 1.2, so a program built against either header runs on either library.
 * Argobots' manual specifies each function. Roving's docs/argobots.md lists the differences.
 *
 * A function returns ABT_SUCCESS or an error code, unless it says otherwise. One that frees an object sets the
 * caller's handle to the null handle. One that waits lets other ULTs run if a ULT calls it, and else sleeps.
 */
#ifndef ABT_H_INCLUDED
#define ABT_H_INCLUDED

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Version: that of the interface, not of Roving ---- */

#define ABT_RELEASE_TYPE_ALPHA 0
#define ABT_RELEASE_TYPE_BETA 1
#define ABT_RELEASE_TYPE_RC 2
#define ABT_RELEASE_TYPE_PATCH 3
#define ABT_CALC_VERSION(major, minor, revision, type, patch) \
    ((patch) + 100 * ((type) + 10 * ((revision) + 100 * ((minor) + 100 * (major)))))

#define ABT_VERSION "1.2rc1"
#define ABT_NUMVERSION 10200201
#define ABT_ENABLE_VER_20_API_VAL 0
#define ABT_DEPRECATED __attribute__((deprecated))

/* ---- Results ---- */

typedef int ABT_bool;
#define ABT_FALSE 0
#define ABT_TRUE 1

#define ABT_SUCCESS 0
#define ABT_ERR_UNINITIALIZED 1
#define ABT_ERR_MEM 2
#define ABT_ERR_OTHER 3
#define ABT_ERR_INV_XSTREAM 4
#define ABT_ERR_INV_XSTREAM_RANK 5
#define ABT_ERR_INV_XSTREAM_BARRIER 6
#define ABT_ERR_INV_SCHED 7
#define ABT_ERR_INV_SCHED_KIND 8
#define ABT_ERR_INV_SCHED_PREDEF 9
#define ABT_ERR_INV_SCHED_TYPE 10
#define ABT_ERR_INV_SCHED_CONFIG 11
#define ABT_ERR_INV_POOL 12
#define ABT_ERR_INV_POOL_KIND 13
#define ABT_ERR_INV_POOL_ACCESS 14
#define ABT_ERR_INV_UNIT 15
#define ABT_ERR_INV_THREAD 16
#define ABT_ERR_INV_THREAD_ATTR 17
#define ABT_ERR_INV_TASK 18
#define ABT_ERR_INV_KEY 19
#define ABT_ERR_INV_MUTEX 20
#define ABT_ERR_INV_MUTEX_ATTR 21
#define ABT_ERR_INV_COND 22
#define ABT_ERR_INV_RWLOCK 23
#define ABT_ERR_INV_EVENTUAL 24
#define ABT_ERR_INV_FUTURE 25
#define ABT_ERR_INV_BARRIER 26
#define ABT_ERR_INV_TIMER 27
#define ABT_ERR_INV_QUERY_KIND 28
#define ABT_ERR_XSTREAM 29
#define ABT_ERR_XSTREAM_STATE 30
#define ABT_ERR_XSTREAM_BARRIER 31
#define ABT_ERR_SCHED 32
#define ABT_ERR_SCHED_CONFIG 33
#define ABT_ERR_POOL 34
#define ABT_ERR_UNIT 35
#define ABT_ERR_THREAD 36
#define ABT_ERR_TASK 37
#define ABT_ERR_KEY 38
#define ABT_ERR_MUTEX 39
#define ABT_ERR_MUTEX_LOCKED 40
#define ABT_ERR_COND 41
#define ABT_ERR_COND_TIMEDOUT 42
#define ABT_ERR_RWLOCK 43
#define ABT_ERR_EVENTUAL 44
#define ABT_ERR_FUTURE 45
#define ABT_ERR_BARRIER 46
#define ABT_ERR_TIMER 47
#define ABT_ERR_MIGRATION_TARGET 48
#define ABT_ERR_MIGRATION_NA 49
#define ABT_ERR_MISSING_JOIN 50
#define ABT_ERR_FEATURE_NA 51
#define ABT_ERR_INV_TOOL_CONTEXT 52
#define ABT_ERR_INV_ARG 53
#define ABT_ERR_SYS 54
#define ABT_ERR_CPUID 55
#define ABT_ERR_INV_POOL_CONFIG 56
#define ABT_ERR_INV_POOL_USER_DEF 57

/* Copies the name of `code` to `text` and its length to `length`. Either may be NULL. */
int ABT_error_get_str(int code, char *text, size_t *length);

/* ---- Handles. The struct tags are part of the ABI, since C++ puts them in symbol names. ---- */

typedef struct ABT_xstream_opaque *ABT_xstream;
typedef struct ABT_xstream_barrier_opaque *ABT_xstream_barrier;
typedef struct ABT_sched_opaque *ABT_sched;
typedef struct ABT_sched_config_opaque *ABT_sched_config;
typedef struct ABT_pool_opaque *ABT_pool;
typedef struct ABT_pool_config_opaque *ABT_pool_config;
typedef struct ABT_unit_opaque *ABT_unit;
typedef struct ABT_thread_opaque *ABT_thread;
typedef struct ABT_thread_attr_opaque *ABT_thread_attr;
typedef struct ABT_thread_opaque *ABT_task;
typedef struct ABT_key_opaque *ABT_key;
typedef struct ABT_mutex_opaque *ABT_mutex;
typedef struct ABT_mutex_attr_opaque *ABT_mutex_attr;
typedef struct ABT_cond_opaque *ABT_cond;
typedef struct ABT_rwlock_opaque *ABT_rwlock;
typedef struct ABT_eventual_opaque *ABT_eventual;
typedef struct ABT_future_opaque *ABT_future;
typedef struct ABT_barrier_opaque *ABT_barrier;
typedef struct ABT_timer_opaque *ABT_timer;
typedef struct ABT_tool_context_opaque *ABT_tool_context;
typedef struct ABT_pool_def *ABT_pool_user_def;

/* Says that the null handles are not NULL. The library takes NULL for one too. */
#define ABT_NULL 0
#define ABT_XSTREAM_NULL ((ABT_xstream)1)
#define ABT_XSTREAM_BARRIER_NULL ((ABT_xstream_barrier)2)
#define ABT_SCHED_NULL ((ABT_sched)3)
#define ABT_SCHED_CONFIG_NULL ((ABT_sched_config)4)
#define ABT_POOL_NULL ((ABT_pool)5)
#define ABT_POOL_CONFIG_NULL ((ABT_pool_config)6)
#define ABT_UNIT_NULL ((ABT_unit)7)
#define ABT_THREAD_NULL ((ABT_thread)8)
#define ABT_THREAD_ATTR_NULL ((ABT_thread_attr)9)
#define ABT_TASK_NULL ((ABT_task)10)
#define ABT_KEY_NULL ((ABT_key)11)
#define ABT_MUTEX_NULL ((ABT_mutex)12)
#define ABT_MUTEX_ATTR_NULL ((ABT_mutex_attr)13)
#define ABT_COND_NULL ((ABT_cond)14)
#define ABT_RWLOCK_NULL ((ABT_rwlock)15)
#define ABT_EVENTUAL_NULL ((ABT_eventual)16)
#define ABT_FUTURE_NULL ((ABT_future)17)
#define ABT_BARRIER_NULL ((ABT_barrier)18)
#define ABT_TIMER_NULL ((ABT_timer)19)
#define ABT_TOOL_CONTEXT_NULL ((ABT_tool_context)20)
#define ABT_POOL_USER_DEF_NULL ((ABT_pool_user_def)21)

/* ---- The runtime ---- */

/* Calls nest. The first makes its caller the primary ULT of the primary stream, and the last ABT_finalize undoes it. */
int ABT_init(int argc, char **argv);
int ABT_finalize(void);
/* Returns ABT_SUCCESS or ABT_ERR_UNINITIALIZED. */
int ABT_initialized(void);

/* ---- Work units: ULTs, and tasklets, which have no stack and cannot yield ---- */

typedef uint64_t ABT_unit_id;
typedef ABT_unit_id ABT_thread_id;

typedef enum ABT_unit_type {
    ABT_UNIT_TYPE_THREAD = 0,
    ABT_UNIT_TYPE_TASK = 1,
    ABT_UNIT_TYPE_XSTREAM = 2,
    ABT_UNIT_TYPE_EXT = 3
} ABT_unit_type;

typedef enum ABT_thread_state {
    ABT_THREAD_STATE_READY = 0,
    ABT_THREAD_STATE_RUNNING = 1,
    ABT_THREAD_STATE_BLOCKED = 2,
    ABT_THREAD_STATE_TERMINATED = 3
} ABT_thread_state;

typedef enum ABT_task_state {
    ABT_TASK_STATE_READY = 0,
    ABT_TASK_STATE_RUNNING = 1,
    ABT_TASK_STATE_TERMINATED = 2
} ABT_task_state;

/* Starting a ULT. With NULL for `created` it is unnamed, and frees itself. A `_to` form switches to it at once. */
int ABT_thread_create(ABT_pool pool, void (*body)(void *), void *arg, ABT_thread_attr attr, ABT_thread *created);
int ABT_thread_create_to(ABT_pool pool, void (*body)(void *), void *arg, ABT_thread_attr attr, ABT_thread *created);
int ABT_thread_create_on_xstream(ABT_xstream stream, void (*body)(void *), void *arg, ABT_thread_attr attr,
                                 ABT_thread *created);
int ABT_thread_create_many(int count, ABT_pool *pools, void (**bodies)(void *), void **args, ABT_thread_attr attr,
                           ABT_thread *created);
int ABT_thread_revive(ABT_pool pool, void (*body)(void *), void *arg, ABT_thread *ended);
int ABT_thread_revive_to(ABT_pool pool, void (*body)(void *), void *arg, ABT_thread *ended);

/* Ending one. Freeing joins first. A cancelled unit ends at its next scheduling point. */
int ABT_thread_join(ABT_thread thread);
int ABT_thread_join_many(int count, ABT_thread *threads);
int ABT_thread_free(ABT_thread *thread);
int ABT_thread_free_many(int count, ABT_thread *threads);
int ABT_thread_cancel(ABT_thread thread);
int ABT_thread_resume(ABT_thread suspended);

/* Moving one. The move happens at its next scheduling point, and the callback is told. */
int ABT_thread_migrate(ABT_thread thread);
int ABT_thread_migrate_to_pool(ABT_thread thread, ABT_pool pool);
int ABT_thread_migrate_to_sched(ABT_thread thread, ABT_sched sched);
int ABT_thread_migrate_to_xstream(ABT_thread thread, ABT_xstream stream);
int ABT_thread_is_migratable(ABT_thread thread, ABT_bool *answer);
int ABT_thread_set_migratable(ABT_thread thread, ABT_bool migratable);
int ABT_thread_set_callback(ABT_thread thread, void (*moved)(ABT_thread, void *), void *arg);
int ABT_thread_set_associated_pool(ABT_thread thread, ABT_pool pool);

/* Its properties. */
int ABT_thread_equal(ABT_thread a, ABT_thread b, ABT_bool *answer);
int ABT_thread_is_primary(ABT_thread thread, ABT_bool *answer);
int ABT_thread_is_unnamed(ABT_thread thread, ABT_bool *answer);
int ABT_thread_get_arg(ABT_thread thread, void **arg);
int ABT_thread_set_arg(ABT_thread thread, void *arg);
int ABT_thread_get_attr(ABT_thread thread, ABT_thread_attr *created);
int ABT_thread_get_id(ABT_thread thread, ABT_unit_id *id);
int ABT_thread_get_last_pool(ABT_thread thread, ABT_pool *pool);
int ABT_thread_get_last_pool_id(ABT_thread thread, int *id);
int ABT_thread_get_last_xstream(ABT_thread thread, ABT_xstream *stream);
int ABT_thread_get_stack(ABT_thread thread, void **base, size_t *size);
int ABT_thread_get_stacksize(ABT_thread thread, size_t *size);
int ABT_thread_get_state(ABT_thread thread, ABT_thread_state *state);
int ABT_thread_get_thread_func(ABT_thread thread, void (**body)(void *));
int ABT_thread_get_unit(ABT_thread thread, ABT_unit *unit);

/* Attributes for new ULTs. A stack's base is its lowest address; NULL lets the library allocate it. */
int ABT_thread_attr_create(ABT_thread_attr *created);
int ABT_thread_attr_free(ABT_thread_attr *attr);
int ABT_thread_attr_get_stack(ABT_thread_attr attr, void **base, size_t *size);
int ABT_thread_attr_set_stack(ABT_thread_attr attr, void *base, size_t size);
int ABT_thread_attr_get_stacksize(ABT_thread_attr attr, size_t *size);
int ABT_thread_attr_set_stacksize(ABT_thread_attr attr, size_t size);
int ABT_thread_attr_set_callback(ABT_thread_attr attr, void (*moved)(ABT_thread, void *), void *arg);
int ABT_thread_attr_set_migratable(ABT_thread_attr attr, ABT_bool migratable);

/* Tasklets. The ABT_thread functions take them too. */
int ABT_task_create(ABT_pool pool, void (*body)(void *), void *arg, ABT_task *created);
int ABT_task_create_on_xstream(ABT_xstream stream, void (*body)(void *), void *arg, ABT_task *created);
int ABT_task_revive(ABT_pool pool, void (*body)(void *), void *arg, ABT_task *ended);
int ABT_task_join(ABT_task task);
int ABT_task_free(ABT_task *task);
int ABT_task_cancel(ABT_task task);
int ABT_task_equal(ABT_task a, ABT_task b, ABT_bool *answer);
int ABT_task_is_migratable(ABT_task task, ABT_bool *answer);
int ABT_task_set_migratable(ABT_task task, ABT_bool migratable);
int ABT_task_get_arg(ABT_task task, void **arg);
int ABT_task_get_id(ABT_task task, uint64_t *id);
int ABT_task_get_last_pool(ABT_task task, ABT_pool *pool);
int ABT_task_get_last_pool_id(ABT_task task, int *id);
int ABT_task_get_state(ABT_task task, ABT_task_state *state);
int ABT_task_get_xstream(ABT_task task, ABT_xstream *stream);
#define ABT_task_is_unnamed ABT_thread_is_unnamed

/* ---- The calling unit ---- */

/* Giving up the stream. A `_to` form runs `next` at once; with `resume_`, `next` is a suspended ULT. */
int ABT_self_yield(void);
int ABT_self_yield_to(ABT_thread next);
int ABT_self_resume_yield_to(ABT_thread next);
int ABT_self_suspend(void);
int ABT_self_suspend_to(ABT_thread next);
int ABT_self_resume_suspend_to(ABT_thread next);
int ABT_self_exit(void);
int ABT_self_exit_to(ABT_thread next);
int ABT_self_resume_exit_to(ABT_thread next);
int ABT_thread_yield(void);
int ABT_thread_yield_to(ABT_thread next);
int ABT_thread_exit(void);

/* Who and where it is. */
int ABT_self_is_primary(ABT_bool *answer);
int ABT_self_is_unnamed(ABT_bool *answer);
int ABT_self_on_primary_xstream(ABT_bool *answer);
int ABT_self_get_arg(void **arg);
int ABT_self_set_arg(void *arg);
int ABT_self_get_last_pool(ABT_pool *pool);
int ABT_self_get_last_pool_id(int *id);
int ABT_self_set_associated_pool(ABT_pool pool);
int ABT_self_get_thread(ABT_thread *thread);
int ABT_self_get_thread_func(void (**body)(void *));
int ABT_self_get_thread_id(ABT_unit_id *id);
int ABT_self_get_type(ABT_unit_type *type);
int ABT_self_get_unit(ABT_unit *unit);
int ABT_self_get_xstream(ABT_xstream *stream);
int ABT_self_get_xstream_rank(int *rank);
int ABT_thread_self(ABT_thread *thread);
int ABT_thread_self_id(ABT_unit_id *id);
int ABT_task_self(ABT_task *task);
int ABT_task_self_id(uint64_t *id);
int ABT_xstream_self(ABT_xstream *stream);
int ABT_xstream_self_rank(int *rank);
#define ABT_self_get_task ABT_self_get_thread
#define ABT_self_get_task_id ABT_self_get_thread_id

/* ---- Keys: storage local to a unit. `destroy` gets each value that is not NULL when its unit is freed. ---- */

int ABT_key_create(void (*destroy)(void *), ABT_key *created);
int ABT_key_free(ABT_key *key);
int ABT_key_get(ABT_key key, void **value);
int ABT_key_set(ABT_key key, void *value);
int ABT_self_get_specific(ABT_key key, void **value);
int ABT_self_set_specific(ABT_key key, void *value);
int ABT_thread_get_specific(ABT_thread thread, ABT_key key, void **value);
int ABT_thread_set_specific(ABT_thread thread, ABT_key key, void *value);
#define ABT_task_get_specific ABT_thread_get_specific
#define ABT_task_set_specific ABT_thread_set_specific

/* ---- Pools: queues of ready units ---- */

typedef enum ABT_pool_kind { ABT_POOL_FIFO = 0, ABT_POOL_FIFO_WAIT = 1, ABT_POOL_RANDWS = 2 } ABT_pool_kind;

/* How many streams push (producers) and pop (consumers): one for both, or single or multiple of each. */
typedef enum ABT_pool_access {
    ABT_POOL_ACCESS_PRIV = 0,
    ABT_POOL_ACCESS_SPSC = 1,
    ABT_POOL_ACCESS_MPSC = 2,
    ABT_POOL_ACCESS_SPMC = 3,
    ABT_POOL_ACCESS_MPMC = 4
} ABT_pool_access;

/* Hints that come with a push or a pop: a priority, an owner and an operation, or-ed together. */
typedef uint64_t ABT_pool_context;
#define ABT_POOL_CONTEXT_PRIO_DEFAULT_PRIO UINT64_C(0)
#define ABT_POOL_CONTEXT_PRIO_HIGH_PRIO (UINT64_C(1) << 0)
#define ABT_POOL_CONTEXT_PRIO_LOW_PRIO (UINT64_C(1) << 1)
#define ABT_POOL_CONTEXT_OWNER_DEFAULT UINT64_C(0)
#define ABT_POOL_CONTEXT_OWNER_PRIMARY (UINT64_C(1) << 8)
#define ABT_POOL_CONTEXT_OWNER_SECONDARY (UINT64_C(1) << 9)
#define ABT_POOL_CONTEXT_OP_POOL_OTHER UINT64_C(0)
#define ABT_POOL_CONTEXT_OP_THREAD_CREATE (UINT64_C(1) << 12)
#define ABT_POOL_CONTEXT_OP_THREAD_CREATE_TO (UINT64_C(1) << 13)
#define ABT_POOL_CONTEXT_OP_THREAD_REVIVE (UINT64_C(1) << 14)
#define ABT_POOL_CONTEXT_OP_THREAD_REVIVE_TO (UINT64_C(1) << 15)
#define ABT_POOL_CONTEXT_OP_THREAD_YIELD (UINT64_C(1) << 16)
#define ABT_POOL_CONTEXT_OP_THREAD_YIELD_TO (UINT64_C(1) << 17)
#define ABT_POOL_CONTEXT_OP_THREAD_RESUME_YIELD_TO (UINT64_C(1) << 18)
#define ABT_POOL_CONTEXT_OP_THREAD_YIELD_LOOP (UINT64_C(1) << 19)
#define ABT_POOL_CONTEXT_OP_THREAD_RESUME (UINT64_C(1) << 20)
#define ABT_POOL_CONTEXT_OP_THREAD_MIGRATE (UINT64_C(1) << 21)

/* An automatic pool is freed with its last scheduler. */
int ABT_pool_create_basic(ABT_pool_kind kind, ABT_pool_access access, ABT_bool automatic, ABT_pool *created);
int ABT_pool_create(ABT_pool_user_def def, ABT_pool_config config, ABT_pool *created);
int ABT_pool_free(ABT_pool *pool);
int ABT_pool_add_sched(ABT_pool pool, ABT_sched stacked);

/* The total size also counts the pool's blocked units. */
int ABT_pool_is_empty(ABT_pool pool, ABT_bool *answer);
int ABT_pool_get_size(ABT_pool pool, size_t *size);
int ABT_pool_get_total_size(ABT_pool pool, size_t *size);
int ABT_pool_get_access(ABT_pool pool, ABT_pool_access *access);
int ABT_pool_get_id(ABT_pool pool, int *id);
int ABT_pool_get_data(ABT_pool pool, void **data);
int ABT_pool_set_data(ABT_pool pool, void *data);

/* Pushing and popping by thread handle. An empty pool gives the null handle. */
int ABT_pool_push_thread(ABT_pool pool, ABT_thread thread);
int ABT_pool_push_thread_ex(ABT_pool pool, ABT_thread thread, ABT_pool_context hints);
int ABT_pool_push_threads(ABT_pool pool, const ABT_thread *threads, size_t count);
int ABT_pool_push_threads_ex(ABT_pool pool, const ABT_thread *threads, size_t count, ABT_pool_context hints);
int ABT_pool_pop_thread(ABT_pool pool, ABT_thread *thread);
int ABT_pool_pop_thread_ex(ABT_pool pool, ABT_thread *thread, ABT_pool_context hints);
int ABT_pool_pop_threads(ABT_pool pool, ABT_thread *threads, size_t room, size_t *count);
int ABT_pool_pop_threads_ex(ABT_pool pool, ABT_thread *threads, size_t room, size_t *count, ABT_pool_context hints);
int ABT_pool_pop_wait_thread(ABT_pool pool, ABT_thread *thread, double seconds);
int ABT_pool_pop_wait_thread_ex(ABT_pool pool, ABT_thread *thread, double seconds, ABT_pool_context hints);
int ABT_pool_print_all_threads(ABT_pool pool, void *arg, void (*visit)(void *, ABT_thread));

/* The same by ABT_unit, which is a pool's own name for a thread. */
int ABT_pool_push(ABT_pool pool, ABT_unit unit);
int ABT_pool_pop(ABT_pool pool, ABT_unit *unit);
int ABT_pool_pop_wait(ABT_pool pool, ABT_unit *unit, double seconds);
ABT_DEPRECATED int ABT_pool_pop_timedwait(ABT_pool pool, ABT_unit *unit, double deadline);
int ABT_pool_remove(ABT_pool pool, ABT_unit unit);
int ABT_pool_print_all(ABT_pool pool, void *arg, void (*visit)(void *, ABT_unit));
int ABT_unit_get_thread(ABT_unit unit, ABT_thread *thread);
int ABT_unit_set_associated_pool(ABT_unit unit, ABT_pool pool);

/* Defining a pool: five required operations, then the optional ones. */
typedef ABT_unit (*ABT_pool_user_create_unit_fn)(ABT_pool, ABT_thread);
typedef void (*ABT_pool_user_free_unit_fn)(ABT_pool, ABT_unit);
typedef ABT_bool (*ABT_pool_user_is_empty_fn)(ABT_pool);
typedef ABT_thread (*ABT_pool_user_pop_fn)(ABT_pool, ABT_pool_context);
typedef void (*ABT_pool_user_push_fn)(ABT_pool, ABT_unit, ABT_pool_context);
int ABT_pool_user_def_create(ABT_pool_user_create_unit_fn, ABT_pool_user_free_unit_fn, ABT_pool_user_is_empty_fn,
                             ABT_pool_user_pop_fn, ABT_pool_user_push_fn, ABT_pool_user_def *created);
int ABT_pool_user_def_free(ABT_pool_user_def *def);

typedef int (*ABT_pool_user_init_fn)(ABT_pool, ABT_pool_config);
typedef void (*ABT_pool_user_free_fn)(ABT_pool);
typedef size_t (*ABT_pool_user_get_size_fn)(ABT_pool);
typedef ABT_thread (*ABT_pool_user_pop_wait_fn)(ABT_pool, double seconds, ABT_pool_context);
typedef void (*ABT_pool_user_pop_many_fn)(ABT_pool, ABT_thread *, size_t room, size_t *count, ABT_pool_context);
typedef void (*ABT_pool_user_push_many_fn)(ABT_pool, const ABT_unit *, size_t count, ABT_pool_context);
typedef void (*ABT_pool_user_print_all_fn)(ABT_pool, void *, void (*visit)(void *, ABT_thread));
int ABT_pool_user_def_set_init(ABT_pool_user_def def, ABT_pool_user_init_fn);
int ABT_pool_user_def_set_free(ABT_pool_user_def def, ABT_pool_user_free_fn);
int ABT_pool_user_def_set_get_size(ABT_pool_user_def def, ABT_pool_user_get_size_fn);
int ABT_pool_user_def_set_pop_wait(ABT_pool_user_def def, ABT_pool_user_pop_wait_fn);
int ABT_pool_user_def_set_pop_many(ABT_pool_user_def def, ABT_pool_user_pop_many_fn);
int ABT_pool_user_def_set_push_many(ABT_pool_user_def def, ABT_pool_user_push_many_fn);
int ABT_pool_user_def_set_print_all(ABT_pool_user_def def, ABT_pool_user_print_all_fn);

/* The older way to define a pool: fill in an ABT_pool_def, and pass its address to ABT_pool_create. */
typedef ABT_unit_type (*ABT_unit_get_type_fn)(ABT_unit);
typedef ABT_thread (*ABT_unit_get_thread_fn)(ABT_unit);
typedef ABT_task (*ABT_unit_get_task_fn)(ABT_unit);
typedef ABT_bool (*ABT_unit_is_in_pool_fn)(ABT_unit);
typedef ABT_unit (*ABT_unit_create_from_thread_fn)(ABT_thread);
typedef ABT_unit (*ABT_unit_create_from_task_fn)(ABT_task);
typedef void (*ABT_unit_free_fn)(ABT_unit *);
typedef ABT_pool_user_init_fn ABT_pool_init_fn;
typedef ABT_pool_user_get_size_fn ABT_pool_get_size_fn;
typedef void (*ABT_pool_push_fn)(ABT_pool, ABT_unit);
typedef ABT_unit (*ABT_pool_pop_fn)(ABT_pool);
typedef ABT_unit (*ABT_pool_pop_wait_fn)(ABT_pool, double seconds);
typedef ABT_unit (*ABT_pool_pop_timedwait_fn)(ABT_pool, double deadline);
typedef int (*ABT_pool_remove_fn)(ABT_pool, ABT_unit);
typedef int (*ABT_pool_free_fn)(ABT_pool);
typedef int (*ABT_pool_print_all_fn)(ABT_pool, void *, void (*visit)(void *, ABT_unit));

typedef struct ABT_pool_def {
    ABT_pool_access access;
    ABT_unit_get_type_fn u_get_type;
    ABT_unit_get_thread_fn u_get_thread;
    ABT_unit_get_task_fn u_get_task;
    ABT_unit_is_in_pool_fn u_is_in_pool;
    ABT_unit_create_from_thread_fn u_create_from_thread;
    ABT_unit_create_from_task_fn u_create_from_task;
    ABT_unit_free_fn u_free;
    ABT_pool_init_fn p_init;
    ABT_pool_get_size_fn p_get_size;
    ABT_pool_push_fn p_push;
    ABT_pool_pop_fn p_pop;
    ABT_pool_pop_timedwait_fn p_pop_timedwait;
    ABT_pool_remove_fn p_remove;
    ABT_pool_free_fn p_free;
    ABT_pool_print_all_fn p_print_all;
} ABT_pool_def;

/* A pool's configuration holds typed values under keys. Negative keys are the library's. Setting NULL removes one. */
typedef enum { ABT_POOL_CONFIG_INT = 0, ABT_POOL_CONFIG_DOUBLE = 1, ABT_POOL_CONFIG_PTR = 2 } ABT_pool_config_type;
typedef struct {
    int key;
    ABT_pool_config_type type;
} ABT_pool_config_var;
extern const ABT_pool_config_var ABT_pool_config_automatic;

int ABT_pool_config_create(ABT_pool_config *created);
int ABT_pool_config_free(ABT_pool_config *config);
int ABT_pool_config_get(ABT_pool_config config, int key, ABT_pool_config_type *type, void *value);
int ABT_pool_config_set(ABT_pool_config config, int key, ABT_pool_config_type type, const void *value);

/* ---- Schedulers: loops that pop units from pools and run them ---- */

typedef enum ABT_sched_predef {
    ABT_SCHED_DEFAULT = 0,
    ABT_SCHED_BASIC = 1,
    ABT_SCHED_PRIO = 2,
    ABT_SCHED_RANDWS = 3,
    ABT_SCHED_BASIC_WAIT = 4
} ABT_sched_predef;

typedef enum ABT_sched_state {
    ABT_SCHED_STATE_READY = 0,
    ABT_SCHED_STATE_RUNNING = 1,
    ABT_SCHED_STATE_STOPPED = 2,
    ABT_SCHED_STATE_TERMINATED = 3
} ABT_sched_state;

typedef enum ABT_sched_type { ABT_SCHED_TYPE_ULT = 0, ABT_SCHED_TYPE_TASK = 1 } ABT_sched_type;

/* Defining a scheduler. Only `run` is required. */
typedef int (*ABT_sched_init_fn)(ABT_sched, ABT_sched_config);
typedef void (*ABT_sched_run_fn)(ABT_sched);
typedef int (*ABT_sched_free_fn)(ABT_sched);
typedef ABT_pool (*ABT_sched_get_migr_pool_fn)(ABT_sched);
typedef struct {
    ABT_sched_type type;
    ABT_sched_init_fn init;
    ABT_sched_run_fn run;
    ABT_sched_free_fn free;
    ABT_sched_get_migr_pool_fn get_migr_pool;
} ABT_sched_def;

int ABT_sched_create_basic(ABT_sched_predef kind, int count, ABT_pool *pools, ABT_sched_config config,
                           ABT_sched *created);
int ABT_sched_create(ABT_sched_def *def, int count, ABT_pool *pools, ABT_sched_config config, ABT_sched *created);
int ABT_sched_free(ABT_sched *sched);

/* Asking one to stop: once its pools are empty, or at once. */
int ABT_sched_finish(ABT_sched sched);
int ABT_sched_exit(ABT_sched sched);

int ABT_sched_get_num_pools(ABT_sched sched, int *count);
int ABT_sched_get_pools(ABT_sched sched, int room, int first, ABT_pool *pools);
int ABT_sched_get_size(ABT_sched sched, size_t *size);
int ABT_sched_get_total_size(ABT_sched sched, size_t *size);
int ABT_sched_get_data(ABT_sched sched, void **data);
int ABT_sched_set_data(ABT_sched sched, void *data);

/* What a `run` function calls. */
int ABT_self_schedule(ABT_thread thread, ABT_pool pool);
int ABT_xstream_run_unit(ABT_unit unit, ABT_pool pool);
int ABT_xstream_check_events(ABT_sched sched);
int ABT_sched_has_to_stop(ABT_sched sched, ABT_bool *answer);

/* A scheduler's configuration is like a pool's. */
typedef enum { ABT_SCHED_CONFIG_INT = 0, ABT_SCHED_CONFIG_DOUBLE = 1, ABT_SCHED_CONFIG_PTR = 2 } ABT_sched_config_type;
typedef struct {
    int idx;
    ABT_sched_config_type type;
} ABT_sched_config_var;
extern ABT_sched_config_var ABT_sched_basic_freq, ABT_sched_config_access, ABT_sched_config_automatic,
    ABT_sched_config_var_end;

/* Takes pairs of an ABT_sched_config_var and its value, and then ABT_sched_config_var_end. */
int ABT_sched_config_create(ABT_sched_config *created, ...);
/* Takes `count` pointers, and stores through each that is not NULL the value of key 0, 1 and so on. */
int ABT_sched_config_read(ABT_sched_config config, int count, ...);
int ABT_sched_config_free(ABT_sched_config *config);
int ABT_sched_config_get(ABT_sched_config config, int key, ABT_sched_config_type *type, void *value);
int ABT_sched_config_set(ABT_sched_config config, int key, ABT_sched_config_type type, const void *value);

/* ---- Execution streams: OS threads, each running a main scheduler ---- */

typedef enum ABT_xstream_state { ABT_XSTREAM_STATE_RUNNING = 0, ABT_XSTREAM_STATE_TERMINATED = 1 } ABT_xstream_state;
#define ABT_XSTREAM_ANY_RANK (-1)

int ABT_xstream_create(ABT_sched sched, ABT_xstream *created);
int ABT_xstream_create_with_rank(ABT_sched sched, int rank, ABT_xstream *created);
int ABT_xstream_create_basic(ABT_sched_predef kind, int count, ABT_pool *pools, ABT_sched_config config,
                             ABT_xstream *created);
int ABT_xstream_revive(ABT_xstream joined);
int ABT_xstream_join(ABT_xstream stream);
int ABT_xstream_free(ABT_xstream *stream);
int ABT_xstream_cancel(ABT_xstream stream);
int ABT_xstream_exit(void);

int ABT_xstream_get_main_pools(ABT_xstream stream, int room, ABT_pool *pools);
int ABT_xstream_get_main_sched(ABT_xstream stream, ABT_sched *sched);
int ABT_xstream_set_main_sched(ABT_xstream stream, ABT_sched sched);
int ABT_xstream_set_main_sched_basic(ABT_xstream stream, ABT_sched_predef kind, int count, ABT_pool *pools);

int ABT_xstream_equal(ABT_xstream a, ABT_xstream b, ABT_bool *answer);
int ABT_xstream_is_primary(ABT_xstream stream, ABT_bool *answer);
int ABT_xstream_get_num(int *count);
int ABT_xstream_get_state(ABT_xstream stream, ABT_xstream_state *state);
int ABT_xstream_get_rank(ABT_xstream stream, int *rank);
int ABT_xstream_set_rank(ABT_xstream stream, int rank);
int ABT_xstream_get_cpubind(ABT_xstream stream, int *cpu);
int ABT_xstream_set_cpubind(ABT_xstream stream, int cpu);
int ABT_xstream_get_affinity(ABT_xstream stream, int room, int *cpus, int *count);
int ABT_xstream_set_affinity(ABT_xstream stream, int count, int *cpus);

/* ---- Synchronisation. Any mix of ULTs and OS threads may share an object. ---- */

/* A mutex, a condition variable or an eventual can live in the caller's memory. It then needs no freeing. */
#define ROVING_STATIC_OBJECT_(first) {{first, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}}

typedef struct {
    int opaque[16];
} ABT_mutex_memory;
#define ABT_MUTEX_INITIALIZER ROVING_STATIC_OBJECT_(0)
#define ABT_RECURSIVE_MUTEX_INITIALIZER ROVING_STATIC_OBJECT_(1)
#define ABT_MUTEX_MEMORY_GET_HANDLE(memory) ((ABT_mutex)(memory))

typedef struct {
    int opaque[16];
} ABT_cond_memory;
#define ABT_COND_INITIALIZER ROVING_STATIC_OBJECT_(0)
#define ABT_COND_MEMORY_GET_HANDLE(memory) ((ABT_cond)(memory))

typedef struct {
    int opaque[16];
} ABT_eventual_memory;
#define ABT_EVENTUAL_INITIALIZER ROVING_STATIC_OBJECT_(0)
#define ABT_EVENTUAL_MEMORY_GET_HANDLE(memory) ((ABT_eventual)(memory))

/* Mutexes. The suffixes are hints. ABT_mutex_spinlock waits without letting another ULT run. */
int ABT_mutex_create(ABT_mutex *created);
int ABT_mutex_create_with_attr(ABT_mutex_attr attr, ABT_mutex *created);
int ABT_mutex_free(ABT_mutex *mutex);
int ABT_mutex_lock(ABT_mutex mutex);
int ABT_mutex_lock_high(ABT_mutex mutex);
int ABT_mutex_lock_low(ABT_mutex mutex);
int ABT_mutex_spinlock(ABT_mutex mutex);
int ABT_mutex_trylock(ABT_mutex mutex);
int ABT_mutex_unlock(ABT_mutex mutex);
int ABT_mutex_unlock_de(ABT_mutex mutex);
int ABT_mutex_unlock_se(ABT_mutex mutex);
int ABT_mutex_equal(ABT_mutex a, ABT_mutex b, ABT_bool *answer);
int ABT_mutex_get_attr(ABT_mutex mutex, ABT_mutex_attr *created);
int ABT_mutex_attr_create(ABT_mutex_attr *created);
int ABT_mutex_attr_free(ABT_mutex_attr *attr);
int ABT_mutex_attr_get_recursive(ABT_mutex_attr attr, ABT_bool *recursive);
int ABT_mutex_attr_set_recursive(ABT_mutex_attr attr, ABT_bool recursive);

/* Condition variables. A deadline is a time on CLOCK_REALTIME. */
int ABT_cond_create(ABT_cond *created);
int ABT_cond_free(ABT_cond *cond);
int ABT_cond_wait(ABT_cond cond, ABT_mutex held);
int ABT_cond_timedwait(ABT_cond cond, ABT_mutex held, const struct timespec *deadline);
int ABT_cond_signal(ABT_cond cond);
int ABT_cond_broadcast(ABT_cond cond);

/* Locks for many readers or one writer. */
int ABT_rwlock_create(ABT_rwlock *created);
int ABT_rwlock_free(ABT_rwlock *lock);
int ABT_rwlock_rdlock(ABT_rwlock lock);
int ABT_rwlock_wrlock(ABT_rwlock lock);
int ABT_rwlock_unlock(ABT_rwlock lock);

/* An eventual is set once, with a value of up to `size` bytes. Waiters get the address of its copy. */
int ABT_eventual_create(int size, ABT_eventual *created);
int ABT_eventual_free(ABT_eventual *eventual);
int ABT_eventual_set(ABT_eventual eventual, void *value, int size);
int ABT_eventual_reset(ABT_eventual eventual);
int ABT_eventual_test(ABT_eventual eventual, void **value, ABT_bool *ready);
int ABT_eventual_wait(ABT_eventual eventual, void **value);
int ABT_eventual_timedwait(ABT_eventual eventual, void **value, const struct timespec *deadline);

/* A future is ready once it has been set `count` times. The last setter first passes all the values to `filled`. */
int ABT_future_create(uint32_t count, void (*filled)(void **), ABT_future *created);
int ABT_future_free(ABT_future *future);
int ABT_future_set(ABT_future future, void *value);
int ABT_future_reset(ABT_future future);
int ABT_future_test(ABT_future future, ABT_bool *ready);
int ABT_future_wait(ABT_future future);

/* Barriers. Waiting at a stream barrier holds up the caller's whole stream. */
int ABT_barrier_create(uint32_t count, ABT_barrier *created);
int ABT_barrier_reinit(ABT_barrier barrier, uint32_t count);
int ABT_barrier_free(ABT_barrier *barrier);
int ABT_barrier_wait(ABT_barrier barrier);
int ABT_barrier_get_num_waiters(ABT_barrier barrier, uint32_t *count);
int ABT_xstream_barrier_create(uint32_t count, ABT_xstream_barrier *created);
int ABT_xstream_barrier_free(ABT_xstream_barrier *barrier);
int ABT_xstream_barrier_wait(ABT_xstream_barrier barrier);

/* ---- Time, in seconds ---- */

double ABT_get_wtime(void);
int ABT_timer_create(ABT_timer *created);
int ABT_timer_dup(ABT_timer timer, ABT_timer *created);
int ABT_timer_free(ABT_timer *timer);
int ABT_timer_start(ABT_timer timer);
int ABT_timer_stop(ABT_timer timer);
int ABT_timer_read(ABT_timer timer, double *seconds);
int ABT_timer_stop_and_read(ABT_timer timer, double *seconds);
int ABT_timer_stop_and_add(ABT_timer timer, double *total);
int ABT_timer_get_overhead(double *seconds);

/* ---- Asking the library about itself ---- */

/* Each answer is an ABT_bool, unless marked. */
typedef enum ABT_info_query_kind {
    ABT_INFO_QUERY_KIND_ENABLED_DEBUG = 0,
    ABT_INFO_QUERY_KIND_ENABLED_PRINT_ERRNO = 1,
    ABT_INFO_QUERY_KIND_ENABLED_LOG = 2,
    ABT_INFO_QUERY_KIND_ENABLED_VALGRIND = 3,
    ABT_INFO_QUERY_KIND_ENABLED_CHECK_ERROR = 4,
    ABT_INFO_QUERY_KIND_ENABLED_CHECK_POOL_PRODUCER = 5,
    ABT_INFO_QUERY_KIND_ENABLED_CHECK_POOL_CONSUMER = 6,
    ABT_INFO_QUERY_KIND_ENABLED_PRESERVE_FPU = 7,
    ABT_INFO_QUERY_KIND_ENABLED_THREAD_CANCEL = 8,
    ABT_INFO_QUERY_KIND_ENABLED_TASK_CANCEL = 9,
    ABT_INFO_QUERY_KIND_ENABLED_MIGRATION = 10,
    ABT_INFO_QUERY_KIND_ENABLED_STACKABLE_SCHED = 11,
    ABT_INFO_QUERY_KIND_ENABLED_EXTERNAL_THREAD = 12,
    ABT_INFO_QUERY_KIND_ENABLED_SCHED_SLEEP = 13,
    ABT_INFO_QUERY_KIND_ENABLED_PRINT_CONFIG = 14,
    ABT_INFO_QUERY_KIND_ENABLED_AFFINITY = 15,
    ABT_INFO_QUERY_KIND_MAX_NUM_XSTREAMS = 16, /* unsigned */
    ABT_INFO_QUERY_KIND_DEFAULT_THREAD_STACKSIZE = 17, /* size_t */
    ABT_INFO_QUERY_KIND_DEFAULT_SCHED_STACKSIZE = 18, /* size_t */
    ABT_INFO_QUERY_KIND_DEFAULT_SCHED_EVENT_FREQ = 19, /* uint64_t */
    ABT_INFO_QUERY_KIND_DEFAULT_SCHED_SLEEP_NSEC = 20, /* uint64_t */
    ABT_INFO_QUERY_KIND_ENABLED_TOOL = 21,
    ABT_INFO_QUERY_KIND_FCONTEXT = 22,
    ABT_INFO_QUERY_KIND_DYNAMIC_PROMOTION = 23,
    ABT_INFO_QUERY_KIND_ENABLED_STACK_UNWIND = 24,
    ABT_INFO_QUERY_KIND_ENABLED_STACK_OVERFLOW_CHECK = 25, /* int */
    ABT_INFO_QUERY_KIND_WAIT_POLICY = 26, /* int */
    ABT_INFO_QUERY_KIND_ENABLED_LAZY_STACK_ALLOC = 27
} ABT_info_query_kind;

int ABT_info_query_config(ABT_info_query_kind question, void *answer);
int ABT_info_print_config(FILE *out);
int ABT_info_print_all_xstreams(FILE *out);
int ABT_info_print_xstream(FILE *out, ABT_xstream stream);
int ABT_info_print_sched(FILE *out, ABT_sched sched);
int ABT_info_print_pool(FILE *out, ABT_pool pool);
int ABT_info_print_task(FILE *out, ABT_task task);
int ABT_info_print_thread(FILE *out, ABT_thread thread);
int ABT_info_print_thread_attr(FILE *out, ABT_thread_attr attr);
int ABT_info_print_thread_stack(FILE *out, ABT_thread thread);
int ABT_info_print_thread_stacks_in_pool(FILE *out, ABT_pool pool);
/* Only makes a request, which the streams carry out, so a signal handler may call it. */
int ABT_info_trigger_print_all_thread_stacks(FILE *out, double seconds, void (*done)(ABT_bool timed_out, void *),
                                             void *arg);

/* ---- Tools: a callback for each change in a unit's state ---- */

#define ABT_TOOL_EVENT_THREAD_NONE 0
#define ABT_TOOL_EVENT_THREAD_CREATE 0x001
#define ABT_TOOL_EVENT_THREAD_JOIN 0x002
#define ABT_TOOL_EVENT_THREAD_FREE 0x004
#define ABT_TOOL_EVENT_THREAD_REVIVE 0x008
#define ABT_TOOL_EVENT_THREAD_RUN 0x010
#define ABT_TOOL_EVENT_THREAD_FINISH 0x020
#define ABT_TOOL_EVENT_THREAD_CANCEL 0x040
#define ABT_TOOL_EVENT_THREAD_YIELD 0x080
#define ABT_TOOL_EVENT_THREAD_SUSPEND 0x100
#define ABT_TOOL_EVENT_THREAD_RESUME 0x200
#define ABT_TOOL_EVENT_THREAD_ALL UINT64_C(0xfff)

typedef enum ABT_tool_query_kind {
    ABT_TOOL_QUERY_KIND_POOL = 0,
    ABT_TOOL_QUERY_KIND_STACK_DEPTH = 1,
    ABT_TOOL_QUERY_KIND_CALLER_TYPE = 2,
    ABT_TOOL_QUERY_KIND_CALLER_HANDLE = 3,
    ABT_TOOL_QUERY_KIND_SYNC_OBJECT_TYPE = 4,
    ABT_TOOL_QUERY_KIND_SYNC_OBJECT_HANDLE = 5
} ABT_tool_query_kind;

typedef enum ABT_exec_entity_type {
    ABT_EXEC_ENTITY_TYPE_EXT = 0,
    ABT_EXEC_ENTITY_TYPE_THREAD = 1
} ABT_exec_entity_type;

typedef enum ABT_sync_event_type {
    ABT_SYNC_EVENT_TYPE_UNKNOWN = 0,
    ABT_SYNC_EVENT_TYPE_USER = 1,
    ABT_SYNC_EVENT_TYPE_OTHER = 2,
    ABT_SYNC_EVENT_TYPE_XSTREAM_JOIN = 3,
    ABT_SYNC_EVENT_TYPE_THREAD_JOIN = 4,
    ABT_SYNC_EVENT_TYPE_MUTEX = 5,
    ABT_SYNC_EVENT_TYPE_COND = 6,
    ABT_SYNC_EVENT_TYPE_RWLOCK = 7,
    ABT_SYNC_EVENT_TYPE_EVENTUAL = 8,
    ABT_SYNC_EVENT_TYPE_FUTURE = 9,
    ABT_SYNC_EVENT_TYPE_BARRIER = 10
} ABT_sync_event_type;

typedef void (*ABT_tool_thread_callback_fn)(ABT_thread, ABT_xstream, uint64_t event, ABT_tool_context, void *arg);
typedef ABT_tool_thread_callback_fn ABT_tool_task_callback_fn;

int ABT_tool_register_thread_callback(ABT_tool_thread_callback_fn callback, uint64_t events, void *arg);
/* A context is valid only during the callback that received it. */
int ABT_tool_query_thread(ABT_tool_context context, uint64_t event, ABT_tool_query_kind question, void *answer);

#ifdef __cplusplus
}
#endif

#endif
