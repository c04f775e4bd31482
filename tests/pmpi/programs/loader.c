/* Usage: loader LIBRARY
   Reaches libabt.so.1 by dlopen and dlsym alone, as a plugin or a foreign function interface does. */
#include <dlfcn.h>

static void *library;
#define ABT(name) ((__typeof__(ABT_##name) *)dlsym(library, "ABT_" #name))
#include "crossing.h"

int main(int count, char **arguments)
{
    int me;
    if (count != 2 || !(library = dlopen(arguments[1], RTLD_NOW)))
        return 2;
    ABT(init)(0, NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    cross(MPI_COMM_WORLD, 1 - me, me);
    MPI_Finalize();
    return ABT(finalize)();
}
