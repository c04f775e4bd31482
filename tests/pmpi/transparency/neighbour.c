/* Preloaded into an unchanged program, this makes `main` a ULT, beside a neighbour that keeps yielding.
 *
 * The interposer makes a call in place when its caller has the worker to itself. With the neighbour there, every call
 * takes the way that it would among many ULTs. This library links libabt.so.1, so the thread level is raised too. */
#include <abt.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef int main_function(int, char **, char **);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);

static main_function *program;
static bool is_over;

static void require(int code, const char *call)
{
    if (code != ABT_SUCCESS) {
        fprintf(stderr, "neighbour.c: %s failed with %d\n", call, code);
        abort();
    }
}

static void keep_yielding(void *unused)
{
    (void)unused;
    while (!is_over) {
        /* Ranks and service threads outnumber the cores. */
        sched_yield();
        require(ABT_thread_yield(), "ABT_thread_yield");
    }
}

static int main_as_ult(int count, char **arguments, char **environment)
{
    ABT_pool pool;
    ABT_thread neighbour;
    require(ABT_init(0, NULL), "ABT_init");
    require(ABT_self_get_last_pool(&pool), "ABT_self_get_last_pool");
    require(ABT_thread_create(pool, keep_yielding, NULL, ABT_THREAD_ATTR_NULL, &neighbour), "ABT_thread_create");
    int status = program(count, arguments, environment);
    is_over = true;
    require(ABT_thread_free(&neighbour), "ABT_thread_free");
    require(ABT_finalize(), "ABT_finalize");
    return status;
}

/* `roving` and the tools that it runs inherit the preloading. They have no MPI, and are left as they are. */
int __libc_start_main(main_function *main, int count, char **arguments, void *init, void *fini, void *linker_fini,
                      void *stack_end)
{
    start_function *start = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    program = main;
    bool has_mpi = dlsym(RTLD_DEFAULT, "MPI_Init") != NULL;
    return start(has_mpi ? main_as_ult : main, count, arguments, init, fini, linker_fini, stack_end);
}
