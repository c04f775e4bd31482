/* Only the yields of Open MPI's own code are skipped. With -DLIBRARY this is a stand-in for one of its libraries. */
#include <abt.h>
#include <dlfcn.h>
#include <stdio.h>

static void unlock_then_yield(void)
{
    static ABT_mutex_memory lock = ABT_MUTEX_INITIALIZER;
    ABT_mutex_lock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock));
    ABT_mutex_unlock(ABT_MUTEX_MEMORY_GET_HANDLE(&lock));
    ABT_thread_yield();
}

#ifdef LIBRARY
void opal_progress(void) { unlock_then_yield(); }
#else
static void set(void *flag) { *(int *)flag = 1; }

static int calls_until_another_ult_runs(void (*call)(void))
{
    int has_run = 0, calls = 0;
    ABT_xstream stream;
    ABT_xstream_self(&stream);
    ABT_thread_create_on_xstream(stream, set, &has_run, ABT_THREAD_ATTR_NULL, NULL);
    for (; !has_run; calls++)
        call();
    return calls;
}

/* It takes the library's path, and "global" or "local". */
int main(int count, char **words)
{
    if (count != 3 || ABT_init(0, NULL))
        return 2;
    void (*library_call)(void);
    void *library = dlopen(words[1], RTLD_NOW | (words[2][0] == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
    *(void **)&library_call = dlsym(library, "opal_progress");
    /* Open MPI makes a key as it starts. */
    ABT_key key;
    ABT_key_create(NULL, &key);

    int own = calls_until_another_ult_runs(unlock_then_yield), theirs = calls_until_another_ult_runs(library_call);
    printf("%s: the program's yield %d was obeyed, and the library's yield %d\n", words[1], own, theirs);
    return own != 1 || theirs != 32768 || dlerror() || ABT_key_free(&key) || ABT_finalize();
}
#endif
