/* `crowded_tls FILLER LIBRARY` loads the library once copies of the filler have taken all of the loader's static TLS. */

#ifdef LIBRARY

__attribute__((tls_model("initial-exec"))) _Thread_local char taken[16];
char *own_bytes(void) { return taken; }

#else

#include <abt.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *library;
static atomic_int ranks_seen;

static void check(int condition, const char *text)
{
    if (!condition) {
        fprintf(stderr, "crowded_tls: %s\n", text);
        exit(1);
    }
}

#define CALL(name, ...) check(((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__) == ABT_SUCCESS, #name)

/* The loader takes each copy for another library. */
static int load_copy(const char *path)
{
    char name[64];
    int original = open(path, O_RDONLY), copy = memfd_create("filler", 0);
    check(sendfile(copy, original, NULL, 1 << 20) > 0, "the filler cannot be copied");
    close(original);
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    return dlopen(name, RTLD_NOW) != NULL;
}

static void note_rank(void *unused)
{
    int rank;
    (void)unused;
    CALL(ABT_thread_yield);
    CALL(ABT_self_get_xstream_rank, &rank);
    ranks_seen |= 1 << rank;
}

int main(int argc, char **argv)
{
    ABT_xstream streams[2];
    check(argc == 3, "give the filler and the library");
    while (load_copy(argv[1]))
        continue;
    check(strstr(dlerror(), "static TLS") != NULL, "static TLS did not run out");
    library = dlopen(argv[2], RTLD_NOW);
    check(library != NULL, dlerror());

    CALL(ABT_init, 0, NULL);
    CALL(ABT_xstream_self, &streams[0]);
    CALL(ABT_xstream_create, ABT_SCHED_NULL, &streams[1]);
    for (int i = 0; i < 2; i++) {
        ABT_thread thread;
        CALL(ABT_thread_create_on_xstream, streams[i], note_rank, NULL, ABT_THREAD_ATTR_NULL, &thread);
        CALL(ABT_thread_free, &thread);
    }
    CALL(ABT_finalize);
    check(ranks_seen == 3, "each stream should know its own rank");
    return 0;
}

#endif
