/* The static objects of the tests of locks and condition variables. Each file gets its own. */
#ifndef LOCKS_H
#define LOCKS_H

#include "crowd.h"

enum { ROUNDS = 300 };

static ABT_mutex_memory plain_memory = ABT_MUTEX_INITIALIZER, recursive_memory = ABT_RECURSIVE_MUTEX_INITIALIZER;
static ABT_cond_memory cond_memory = ABT_COND_INITIALIZER;
#define PLAIN ABT_MUTEX_MEMORY_GET_HANDLE(&plain_memory)
#define RECURSIVE ABT_MUTEX_MEMORY_GET_HANDLE(&recursive_memory)
#define COND ABT_COND_MEMORY_GET_HANDLE(&cond_memory)

static int counter;

#endif
