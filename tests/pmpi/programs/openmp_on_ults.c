/* With LIBRARY, an OpenMP that is built on ULTs, and without, a program that joins a ULT inside one of its regions. */
#include <abt.h>

#ifdef LIBRARY
static int level;

int omp_get_level(void)
{
    return level;
}

void in_region(void (*body)(void *))
{
    ABT_pool pool;
    ABT_thread member;
    ABT_init(0, NULL);
    ABT_self_get_last_pool(&pool);
    level++;
    ABT_thread_create(pool, body, NULL, ABT_THREAD_ATTR_NULL, &member);
    ABT_thread_free(&member);
    level--;
    ABT_finalize();
}
#else
void in_region(void (*body)(void *));

static int status = 1;

static void succeed(void *unused)
{
    (void)unused;
    status = 0;
}

int main(void)
{
    in_region(succeed);
    return status;
}
#endif
