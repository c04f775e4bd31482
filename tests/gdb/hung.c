/*
 * Usage: hung [CROWD | overflow]
 * Leaves a ULT in each state, prints "ready", and stays so until its input ends. hung.rs has ULTs of the same names.
 */

#include <abt.h>
#include <roving.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static void
#define OK(call) ((call) ? abort() : (void)0)

static ABT_pool pool;
static ABT_mutex mutex;
static ABT_eventual go;
static atomic_int is_spinning, is_over, ended;

static ABT_thread start(void (*body)(void *), void *argument)
{
    ABT_thread thread;
    OK(ABT_thread_create(pool, body, argument, ABT_THREAD_ATTR_NULL, &thread));
    return thread;
}

FRAME awaits_go(int depth)
{
    volatile int local = 4200 + depth;
    if (depth > 0)
        awaits_go(depth - 1);
    else
        OK(ABT_eventual_wait(go, NULL));
    OK(local != 4200 + depth);
}

FRAME holds(void *name)
{
    roving_ult_set_name(name);
    OK(ABT_mutex_lock(mutex));
    awaits_go(2);
    OK(ABT_mutex_unlock(mutex));
}

FRAME locks(void *name)
{
    roving_ult_set_name(name);
    OK(ABT_mutex_lock(mutex));
    OK(ABT_mutex_unlock(mutex));
}

FRAME joins(void *target)
{
    roving_ult_set_name("joiner");
    OK(ABT_thread_join(target));
}

FRAME yields(void *name)
{
    roving_ult_set_name(name);
    while (!is_over)
        OK(ABT_thread_yield());
}

FRAME spins(void *unused)
{
    (void)unused;
    roving_ult_set_name("spinner");
    for (is_spinning = 1; !is_over;)
        usleep(1000);
}

/* The seventh differs from the rest only in its depth. */
FRAME crowds(void *number)
{
    char name[32];
    snprintf(name, sizeof name, "cell %ld", (long)number);
    roving_ult_set_name(name);
    awaits_go((long)number == 7);
    ended++;
}

FRAME overflows(void *name)
{
    roving_ult_set_name(name);
    awaits_go(1 << 30);
    ended++;
}

FRAME reads(void *name)
{
    roving_ult_set_name(name);
    start(yields, "late");
    OK(puts("ready") < 0 || fflush(stdout));
    OK(getchar() != EOF);
    is_over = 1;
    OK(ABT_eventual_set(go, NULL, 0));
}

int main(int argc, char **argv)
{
    long crowd = argc > 1 ? atol(argv[1]) : 0;
    ABT_xstream second;
    ABT_pool second_pool;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    OK(ABT_init(0, NULL) || ABT_self_get_last_pool(&pool) || ABT_mutex_create(&mutex) || ABT_eventual_create(0, &go));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &second) || ABT_xstream_get_main_pools(second, 1, &second_pool));
    OK(ABT_task_create(second_pool, spins, NULL, NULL));

    start(holds, "holder");
    ABT_thread joiner = start(joins, start(locks, "locker"));
    start(locks, "a\nb\033[2J");
    start(yields, "yielder");
    for (long number = 0; number < crowd; number++)
        start(crowds, (void *)number);
    do
        OK(ABT_thread_yield());
    while (!is_spinning);

    if (argc > 1 && !strcmp(argv[1], "overflow"))
        start(overflows, "deep");
    start(reads, "reader");
    awaits_go(0);
    OK(ABT_thread_join(joiner) || ABT_xstream_free(&second) || ABT_finalize() || ended != crowd);
    puts("finished");
}
