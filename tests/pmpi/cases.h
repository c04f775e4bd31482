/* What the interposer's C tests share. The program runs the case that its first argument names, on two ranks. */
#ifndef CASES_H
#define CASES_H

#include "stock.h"

#include <abt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A case that initialises MPI itself, and one for which that has been done, at MPI_THREAD_MULTIPLE. */
#define BARE_CASE(name) DEFINE_CASE(name, true)
#define CASE(name) DEFINE_CASE(name, false)
#define DEFINE_CASE(name, is_bare)                                                                                    \
    static void name(void);                                                                                           \
    __attribute__((constructor)) static void register_##name(void) { register_case(#name, name, is_bare); }           \
    static void name(void)

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

/* The standard ABI is tested on MPICH 5. */
#if defined MPI_ABI_VERSION && !defined MPICH
#define MPICH 1
#define MPICH_NUMVERSION 50000000
#endif
#if defined MPICH_NUMVERSION && MPICH_NUMVERSION >= 50000000
#define FROM_MPICH_5 true
#else
#define FROM_MPICH_5 false
#endif

extern int me, peer;

void register_case(const char *name, void (*body)(void), bool is_bare);
void check(bool holds, const char *text, const char *file, int line);

/* Sets `me` and `peer`. */
void find_ranks(void);

/* A ULT on the caller's execution stream. */
ABT_thread spawn(void (*body)(void *), void *argument);

/* Runs a ULT for each lane, on one worker, in opposite orders on the two ranks, and joins them. With TEST_PTHREADS
   set they are OS threads. */
void cross(int lanes, void (*body)(int lane));

/* A path in the folder that TEST_FOLDER names. It lasts until the next call. */
const char *scratch_file(int number);

#endif
