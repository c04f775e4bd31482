/* Usage: cases CASE...
   Runs those cases in one job, with the helpers of cases.h. */
#include "cases.h"

#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

enum { MAX_CASES = 128 };

int me, peer;

static struct {
    const char *name;
    void (*body)(void);
    bool is_bare;
} cases[MAX_CASES];
static int case_count;

static void (*lane_body)(int);

void register_case(const char *name, void (*body)(void), bool is_bare)
{
    CHECK(case_count < MAX_CASES);
    cases[case_count].name = name;
    cases[case_count].body = body;
    cases[case_count++].is_bare = is_bare;
}

void check(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: on rank %d, this does not hold: %s\n", file, line, me, text);
        _exit(1);
    }
}

void find_ranks(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    peer = 1 - me;
}

ABT_thread spawn(void (*body)(void *), void *argument)
{
    ABT_pool pool;
    ABT_thread ult;
    CHECK(ABT_self_get_last_pool(&pool) == ABT_SUCCESS);
    CHECK(ABT_thread_create(pool, body, argument, ABT_THREAD_ATTR_NULL, &ult) == ABT_SUCCESS);
    return ult;
}

static void run_lane(void *lane)
{
    lane_body((intptr_t)lane);
}

static void *run_lane_as_pthread(void *lane)
{
    run_lane(lane);
    return NULL;
}

void cross(int lanes, void (*body)(int lane))
{
    ABT_thread ults[lanes];
    pthread_t pthreads[lanes];
    bool uses_pthreads = getenv("TEST_PTHREADS");
    lane_body = body;
    for (int turn = 0; turn < lanes; turn++) {
        void *lane = (void *)(intptr_t)(me == 0 ? turn : lanes - 1 - turn);
        if (uses_pthreads)
            CHECK(pthread_create(&pthreads[turn], NULL, run_lane_as_pthread, lane) == 0);
        else
            ults[turn] = spawn(run_lane, lane);
    }
    for (int turn = 0; turn < lanes; turn++)
        CHECK((uses_pthreads ? pthread_join(pthreads[turn], NULL) : ABT_thread_free(&ults[turn])) == 0);
}

const char *scratch_file(int number)
{
    static _Thread_local char path[4096];
    snprintf(path, sizeof path, "%s/file-%d", getenv("TEST_FOLDER"), number);
    return path;
}

static int find_case(const char *name)
{
    int index = 0;
    while (index < case_count && strcmp(cases[index].name, name) != 0)
        index++;
    CHECK(index < case_count);
    return index;
}

/* Several cases can share one job, unless they are bare. */
int main(int count, char **arguments)
{
    int provided;
    CHECK(count > 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(ABT_init(0, NULL) == ABT_SUCCESS);
    if (!cases[find_case(arguments[1])].is_bare) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        find_ranks();
    }
    for (int index = 1; index < count; index++)
        cases[find_case(arguments[index])].body();
    MPI_Finalize();
    CHECK(ABT_finalize() == ABT_SUCCESS);
    return 0;
}
