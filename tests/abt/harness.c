/* Usage: tests [--skip WORD]... [WORD]
 * Runs the tests whose file or name contains the last word, or all of them, but for those that are skipped. */

#include "harness.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TESTS = 1024, DEADLINE_SECONDS = 60 };

static struct test {
    char name[160];
    void (*body)(void);
} tests[MAX_TESTS];
static int test_count;

void register_test(const char *file, const char *name, void (*body)(void))
{
    CHECK(test_count < MAX_TESTS);
    struct test *test = &tests[test_count++];
    snprintf(test->name, sizeof test->name, "%s: %s", basename(file), name);
    test->body = body;
}

void check_equal(intptr_t actual, intptr_t expected, const char *text, const char *file, int line)
{
    if (actual == expected)
        return;
    /* Not on standard error, which some tests capture. */
    printf("%s:%d: %s is %td, not %td\n", file, line, text, actual, expected);
    fflush(stdout);
    _exit(1);
}

/* Has the watchdog report a stall before the deadline, unless its thread would disturb the test or is the subject. */
static void watch(const struct test *test)
{
    char timeout[16];
    snprintf(timeout, sizeof timeout, "%d", DEADLINE_SECONDS / 2);
    if (!strstr(test->name, "diagnosis.c") && !strstr(test->name, "footprint.c"))
        setenv("ROVING_STALL_TIMEOUT", timeout, 0);
}

static bool passes(const struct test *test)
{
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(DEADLINE_SECONDS);
        watch(test);
        test->body();
        exit(0);
    }

    int status;
    EQUAL(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status))
        printf("FAILED %s (%s)\n", test->name,
               WTERMSIG(status) == SIGALRM ? "hung, and met its deadline" : strsignal(WTERMSIG(status)));
    else
        printf("%s %s\n", status == 0 ? "ok    " : "FAILED", test->name);
    return status == 0;
}

static bool is_chosen(const struct test *test, char **words)
{
    for (; *words && words[1] && strcmp(*words, "--skip") == 0; words += 2)
        if (strstr(test->name, words[1]))
            return false;
    return !*words || strstr(test->name, *words);
}

int main(int argc, char **argv)
{
    int passed = 0, failed = 0;
    for (int i = 0; i < test_count; i++)
        if (argc < 2 || is_chosen(&tests[i], argv + 1))
            ++*(passes(&tests[i]) ? &passed : &failed);
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
