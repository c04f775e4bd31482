/* What services do: `services WORKLOAD SCHEDULER BATCH` prints one sample, on one stream. */

#include <string.h>

#include "sample.h"

static long batch;
static ABT_pool pool;

static void keep_yielding(UNUSED void *arg)
{
    for (long i = 0; i < rounds; i++) {
        counter++;
        ABT_thread_yield();
    }
}

static void yields(void)
{
    for (long i = 1; i < batch; i++)
        OK(ABT_thread_create(pool, keep_yielding, NULL, NONE, NULL));
    ABT_thread_yield();
    keep_yielding(NULL);
}

static void count_one(UNUSED void *arg) { counter++; }

/* As a progress loop does: it starts a handler for each request that has come, and then lets them run. */
static void detached_ults(void)
{
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < batch; i++)
            OK(ABT_thread_create(pool, count_one, NULL, NONE, NULL));
        ABT_thread_yield();
    }
}

static void tasklets(void)
{
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < batch; i++)
            OK(ABT_task_create(pool, count_one, NULL, NULL));
        ABT_thread_yield();
    }
}

/* The loop that Argobots' manual teaches, and that DAOS has. */
static void schedule(ABT_sched sched)
{
    for (int picks = 1;; picks++) {
        ABT_unit unit;
        ABT_pool_pop(pool, &unit);
        /* A null handle is a small integer. */
        if ((uintptr_t)unit > 0xff)
            ABT_xstream_run_unit(unit, pool);
        if (picks == 64) {
            ABT_bool has_to_stop;
            ABT_xstream_check_events(sched);
            ABT_sched_has_to_stop(sched, &has_to_stop);
            if (has_to_stop)
                return;
            picks = 0;
        }
    }
}

/* A pool of the program's own, in the older style and with a unit from malloc, as Margo's are. */
static struct node {
    struct node *next;
    ABT_thread thread;
} *front, **back = &front;
static size_t nodes;

static ABT_unit new_node(ABT_thread thread)
{
    struct node *node = malloc(sizeof *node);
    CHECK(node);
    node->thread = thread;
    return (ABT_unit)node;
}

static void free_node(ABT_unit *unit) { free(*unit); }
static size_t count_nodes(UNUSED ABT_pool own) { return nodes; }

static void push_node(UNUSED ABT_pool own, ABT_unit unit)
{
    *back = (struct node *)unit;
    back = &(*back)->next;
    *back = NULL;
    nodes++;
}

static ABT_unit pop_node(UNUSED ABT_pool own)
{
    struct node *node = front;
    if (node && !(front = node->next))
        back = &front;
    nodes -= node != NULL;
    return (ABT_unit)node;
}

static void use_scheduler(const char *name)
{
    ABT_xstream stream;
    ABT_sched sched;
    ABT_pool_def own_pool = {.access = ABT_POOL_ACCESS_PRIV, .u_create_from_thread = new_node, .u_free = free_node,
                             .p_get_size = count_nodes, .p_push = push_node, .p_pop = pop_node};
    OK(strcmp(name, "own-pool") == 0 ? ABT_pool_create(&own_pool, NONE, &pool)
                                     : ABT_pool_create_basic(ABT_POOL_FIFO, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pool));
    OK(strcmp(name, "user") == 0
           ? ABT_sched_create(&(ABT_sched_def){.type = ABT_SCHED_TYPE_ULT, .run = schedule}, 1, &pool, NONE, &sched)
           : ABT_sched_create_basic(ABT_SCHED_BASIC, 1, &pool, NONE, &sched));
    OK(ABT_xstream_self(&stream));
    OK(ABT_xstream_set_main_sched(stream, sched));
}

int main(int argc, char **argv)
{
    CHECK(argc == 4 && (batch = atol(argv[3])) > 0);
    void (*run)(void) = strcmp(argv[1], "yield") == 0      ? yields
                        : strcmp(argv[1], "detached") == 0 ? detached_ults
                        : strcmp(argv[1], "tasklet") == 0  ? tasklets
                                                           : NULL;
    CHECK(run);
    OK(ABT_init(0, NULL));
    use_scheduler(argv[2]);
    printf("%f\n", timed(batch, run));
    return 0;
}
