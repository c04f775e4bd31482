/* Prints thread levels by name. */
#ifndef LEVEL_H
#define LEVEL_H

#include "stock.h"

#include <stdio.h>

static const char *level_name(int level)
{
    return level == MPI_THREAD_SINGLE       ? "single"
           : level == MPI_THREAD_FUNNELED   ? "funneled"
           : level == MPI_THREAD_SERIALIZED ? "serialized"
                                            : "multiple";
}

/* Prints the level that the program is told of, and the one that MPI holds. */
static void print_levels(void)
{
    int told, held;
    MPI_Query_thread(&told);
    STOCK(Query_thread)(&held);
    printf("told %s, holds %s\n", level_name(told), level_name(held));
}

#endif
