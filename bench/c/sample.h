/* How a C program that runs on any libabt.so.1 times a workload and checks its result. */

#pragma once

#include <abt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The one null handle that Argobots takes whether or not it was built with checks. */
#define NONE NULL
#define UNUSED __attribute__((unused))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) CHECK((call) == ABT_SUCCESS)

/* A workload makes `rounds` rounds, and counts each operation in `counter`. */
static long rounds;
static _Alignas(128) long counter;

static void fail(const char *what)
{
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Nanoseconds per operation. Shorter runs warm `run` up, and find a number of rounds that takes long enough. */
static double timed(long operations, void (*run)(void))
{
    const double enough = 0.06;
    for (rounds = 1;;) {
        counter = 0;
        double start = seconds(CLOCK_MONOTONIC);
        run();
        double took = seconds(CLOCK_MONOTONIC) - start;
        CHECK(counter == rounds * operations);
        if (took >= enough)
            return took * 1e9 / counter;
        rounds *= took < enough / 8 ? 8 : 2;
    }
}
