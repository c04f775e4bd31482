// Each ULT has its own C++ exceptions, even if it waits in a handler or a destructor and resumes on another stream.

#include <abt.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#define CHECK(condition) ((condition) ? void() : fail(#condition, __LINE__))
#define OK(call) CHECK((call) == ABT_SUCCESS)

namespace {

[[noreturn]] void fail(const char *condition, int line)
{
    std::fprintf(stderr, "exceptions.cpp:%d: %s does not hold\n", line, condition);
    std::_Exit(1);
}

void expect_none(void *)
{
    CHECK(!std::current_exception() && std::uncaught_exceptions() == 0);
}

void yield_and_join()
{
    ABT_pool pool;
    ABT_thread child;
    OK(ABT_self_yield());
    OK(ABT_self_get_last_pool(&pool));
    OK(ABT_thread_create(pool, expect_none, nullptr, ABT_THREAD_ATTR_NULL, &child));
    OK(ABT_thread_free(&child));
}

struct WaitsWhileUnwinding {
    ~WaitsWhileUnwinding()
    {
        yield_and_join();
        CHECK(std::uncaught_exceptions() == 1);
    }
};

void rethrow_own(void *own)
{
    for (int round = 0; round < 200; round++) {
        try {
            try {
                WaitsWhileUnwinding waits;
                throw own;
            } catch (...) {
                yield_and_join();
                throw;
            }
        } catch (void *caught) {
            CHECK(caught == own);
        }
        expect_none(nullptr);
    }
}

} // namespace

int main()
{
    ABT_pool pools[2];
    ABT_xstream streams[2];
    ABT_thread threads[8];
    OK(ABT_init(0, nullptr));
    OK(ABT_self_get_last_pool(&pools[0]));
    OK(ABT_pool_create_basic(ABT_POOL_FIFO, ABT_POOL_ACCESS_MPMC, ABT_TRUE, &pools[1]));
    for (ABT_xstream &stream : streams)
        OK(ABT_xstream_create_basic(ABT_SCHED_BASIC, 1, &pools[1], ABT_SCHED_CONFIG_NULL, &stream));
    for (int i = 0; i < 8; i++)
        OK(ABT_thread_create(pools[i % 2], rethrow_own, &threads[i], ABT_THREAD_ATTR_NULL, &threads[i]));
    OK(ABT_thread_free_many(8, threads));
    // Alone in its pool, a joiner runs its child itself.
    rethrow_own(pools);
    for (ABT_xstream &stream : streams)
        OK(ABT_xstream_free(&stream));
    OK(ABT_finalize());
}
