/* STOCK(Send) is the MPI library's own MPI_Send. The interposer defines PMPI_Send too. */
#ifndef STOCK_H
#define STOCK_H

#include <dlfcn.h>
#include <mpi.h>

static inline void *find_in_mpi(const char *name)
{
    Dl_info mpi;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Wtick"), &mpi);
    return dlsym(dlopen(mpi.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

#define STOCK(name)                                                                                                   \
    ({                                                                                                                \
        static __typeof__(PMPI_##name) *_Atomic found;                                                                \
        found ? found : (found = find_in_mpi("PMPI_" #name));                                                         \
    })

#endif
