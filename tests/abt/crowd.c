/* The crowd of ULTs and pthreads. */

#include "crowd.h"

#include <pthread.h>

static void (*crowd_body)(int);

static void ult_member(void *member)
{
    crowd_body((intptr_t)member);
}

static void *pthread_member(void *member)
{
    ult_member(member);
    return NULL;
}

void run_crowd(void (*body)(int))
{
    ABT_xstream streams[2];
    ABT_thread ults[CROWD];
    pthread_t pthreads[CROWD];
    crowd_body = body;
    OK(ABT_init(0, NULL));
    OK(ABT_xstream_self(&streams[0]));
    OK(ABT_xstream_create(ABT_SCHED_NULL, &streams[1]));

    for (intptr_t i = 0; i < CROWD; i++)
        OK(i < CROWD_ULTS
               ? ABT_thread_create_on_xstream(streams[i % 2], ult_member, (void *)i, ABT_THREAD_ATTR_NULL, &ults[i])
               : pthread_create(&pthreads[i], NULL, pthread_member, (void *)i));
    for (int i = 0; i < CROWD; i++)
        OK(i < CROWD_ULTS ? ABT_thread_free(&ults[i]) : pthread_join(pthreads[i], NULL));

    OK(ABT_xstream_free(&streams[1]));
    OK(ABT_finalize());
}
