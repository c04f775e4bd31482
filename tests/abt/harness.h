/* Tests and checks. Each TEST runs in a process of its own, under a deadline, with no runtime started. */
#ifndef HARNESS_H
#define HARNESS_H

#include <abt.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define TEST(name)                                                                                                    \
    static void name(void);                                                                                           \
    __attribute__((constructor)) static void register_##name(void) { register_test(__FILE__, #name, name); }          \
    static void name(void)

#define CHECK(condition) check_equal(!!(condition), true, #condition, __FILE__, __LINE__)
#define EQUAL(actual, expected) check_equal((intptr_t)(actual), (intptr_t)(expected), #actual, __FILE__, __LINE__)
#define OK(call) EQUAL(call, ABT_SUCCESS)

void register_test(const char *file, const char *name, void (*body)(void));
void check_equal(intptr_t actual, intptr_t expected, const char *text, const char *file, int line);

#endif
