/* What the system can refuse. It ends in an error code, and leaves the runtime usable. */

#include "rig.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <roving.h>

static bool has_no_threads;

/* Takes the place of the C library's, since root is exempt from `ulimit -u`. */
int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*body)(void *), void *arg)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return has_no_threads ? EAGAIN : real(id, how, body, arg);
}

TEST(with_no_thread_to_be_had_each_call_says_so_and_recovers)
{
    ABT_xstream stream;
    roving_service *service;
    int count;
    start();
    has_no_threads = true;
    EQUAL(ABT_xstream_create(ABT_SCHED_NULL, &stream), ABT_ERR_SYS);
    EQUAL(roving_service_spawn("progress", do_nothing, NULL, &service), EAGAIN);
    EQUAL(roving_offload(do_nothing, NULL), EAGAIN);
    OK(ABT_xstream_get_num(&count));
    EQUAL(count, 1);

    has_no_threads = false;
    OK(ABT_xstream_create(ABT_SCHED_NULL, &stream));
    OK(ABT_xstream_free(&stream));
    OK(roving_offload(do_nothing, NULL));
    OK(ABT_finalize());
}
