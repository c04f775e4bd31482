// roving.hpp's behaviour, with no MPI. Usage: threads [WORD]. With a word, it commits that fatal mistake instead.

#include <roving.hpp>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

using namespace std::chrono_literals;
using std::chrono::steady_clock;

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)

static void check(bool holds, const char *text, int line)
{
    if (!holds) {
        std::fprintf(stderr, "threads.cpp:%d: not true: %s\n", line, text);
        std::_Exit(1);
    }
}

template <class Error, class F> static Error thrown_by(F f)
{
    try {
        f();
    } catch (const Error &error) {
        return error;
    }
    check(false, "it throws", __LINE__);
    std::abort();
}

template <class F> static bool fails_with(std::errc code, F f) { return thrown_by<std::system_error>(f).code() == code; }

static_assert(!std::is_copy_constructible_v<roving::thread> && std::is_nothrow_move_constructible_v<roving::thread>);
static_assert(!std::is_copy_constructible_v<roving::jthread> && std::is_nothrow_move_assignable_v<roving::jthread>);
static_assert(!std::is_copy_constructible_v<roving::future<int>> && !std::is_move_constructible_v<roving::mutex>);

static void a_thousand_threads_hold_a_lock_across_a_yield()
{
    roving::mutex lock;
    int total = 0;
    std::vector<roving::thread> threads;
    for (int i = 0; i < 1000; i++)
        threads.emplace_back([&](int step) {
            std::lock_guard held(lock);
            const int seen = total;
            roving::this_thread::yield();
            total = seen + step;
        }, i);
    for (auto &thread : threads)
        thread.join();
    CHECK(total == 499500);
}

static void arguments_are_copied_moved_or_referred_to()
{
    struct counter {
        void add(std::unique_ptr<int> step, std::string text) { total += *step + static_cast<int>(text.size()); }
        int total = 0;
    } sum;
    std::string text = "four";
    roving::thread member(&counter::add, &sum, std::make_unique<int>(3), text);
    text.clear();
    member.join();
    roving::thread([owned = std::make_unique<int>(10)](int &total) { return total += *owned; }, std::ref(sum.total)).join();
    CHECK(sum.total == 17);
}

static void the_callable_is_destroyed_in_its_ult_before_the_join()
{
    roving::thread::id destroyer;
    std::shared_ptr<void> witness(nullptr, [&](void *) {
        roving::this_thread::sleep_for(1ms);
        destroyer = roving::this_thread::get_id();
    });
    roving::thread thread([witness = std::move(witness)] {});
    const auto id = thread.get_id();
    thread.join();
    CHECK(destroyer == id);
}

static void ids_tell_threads_apart()
{
    std::array<roving::thread::id, 3> seen;
    roving::thread first([&] { seen[0] = roving::this_thread::get_id(); });
    roving::jthread second([&] { seen[1] = roving::this_thread::get_id(); });
    std::thread([&] { seen[2] = roving::this_thread::get_id(); }).join();
    const std::array ids{first.get_id(), second.get_id()};
    first.join();
    second.join();
    CHECK(seen[0] == ids[0] && seen[1] == ids[1] && (ids[0] < ids[1]) != (ids[0] > ids[1]));
    CHECK(first.get_id() == roving::thread::id() && !first.joinable());
    CHECK(std::unordered_set{seen[0], seen[1], seen[2], roving::this_thread::get_id(), first.get_id()}.size() == 5);
    std::ostringstream out;
    CHECK(out << ids[0] && !out.str().empty());
}

static void a_jthread_joins_when_it_is_destroyed_or_assigned_to()
{
    int ended = 0;
    auto late = [&] {
        roving::this_thread::sleep_for(1ms);
        ended++;
    };
    {
        roving::jthread thread(late);
        thread = roving::jthread();
        CHECK(ended == 1);
        thread = roving::jthread(late);
    }
    CHECK(ended == 2);
}

static void a_jthread_is_asked_to_stop()
{
#if __cplusplus >= 202002L
    int result = 0;
    {
        roving::jthread thread([&](std::stop_token stop, int value) {
            while (!stop.stop_requested())
                roving::this_thread::yield();
            result = value;
        }, 7);
        CHECK(thread.get_stop_token().stop_possible() && !thread.get_stop_source().stop_requested());
    }
    CHECK(result == 7 && !roving::jthread().request_stop());
#endif
}

static void scoped_lock_takes_two_mutexes_in_either_order()
{
    std::array<roving::mutex, 2> locks;
    int total = 0;
    {
        std::vector<roving::jthread> threads;
        for (int i = 0; i < 50; i++)
            threads.emplace_back([&, i] {
                std::scoped_lock held(locks[i % 2], locks[1 - i % 2]);
                CHECK(!roving::async([&] { return locks[0].try_lock(); }).get());
                total++;
            });
    }
    CHECK(total == 50);
}

static void a_queue_runs_from_an_os_thread_to_ults()
{
    roving::mutex lock;
    roving::condition_variable changed;
    std::deque<int> queue;
    std::vector<roving::future<int>> takers;
    for (int i = 0; i < 100; i++)
        takers.push_back(roving::async([&] {
            std::unique_lock held(lock);
            changed.wait(held, [&] { return !queue.empty(); });
            const int item = queue.front();
            queue.pop_front();
            return item;
        }));
    std::thread giver([&] {
        for (int i = 0; i < 100; i++) {
            std::lock_guard held(lock);
            queue.push_back(i);
            changed.notify_one();
        }
    });
    int total = 0;
    for (auto &taker : takers)
        total += taker.get();
    giver.join();
    CHECK(total == 4950);
}

static void timed_waits_last_their_time_on_any_clock()
{
    roving::mutex lock;
    roving::condition_variable never;
    std::unique_lock held(lock);
    const auto start = steady_clock::now();
    CHECK(!never.wait_for(held, 3ms, [] { return false; }) && held.owns_lock() && !lock.try_lock());
    CHECK(steady_clock::now() - start >= 3ms);
    const auto deadline = std::chrono::system_clock::now() + 3ms;
    CHECK(!never.wait_until(held, deadline, [] { return false; }) && std::chrono::system_clock::now() >= deadline);
    CHECK(never.wait_for(held, -1s) == std::cv_status::timeout);
    CHECK(never.wait_until(held, steady_clock::time_point::min()) == std::cv_status::timeout);
    const auto later = steady_clock::now() + 3ms;
    roving::this_thread::sleep_until(later);
    CHECK(steady_clock::now() >= later);
    roving::this_thread::sleep_for(std::chrono::hours::min());
}

static void the_longest_timeouts_do_not_overflow()
{
    roving::mutex lock;
    roving::condition_variable changed;
    int step = 0;
    auto advance = [&] {
        std::lock_guard held(lock);
        step++;
        changed.notify_all();
    };
    std::unique_lock held(lock);
    roving::jthread first(advance);
    CHECK(changed.wait_for(held, std::chrono::hours::max()) == std::cv_status::no_timeout);
    changed.wait(held, [&] { return step == 1; });
    roving::jthread second(advance);
    CHECK(changed.wait_until(held, steady_clock::time_point::max(), [&] { return step == 2; }));
}

static void async_returns_every_kind_of_result()
{
    int target = 0;
    CHECK(*roving::async([](int n) { return std::make_unique<int>(n); }, 5).get() == 5);
    CHECK(&roving::async([&]() -> int & { return target; }).get() == &target);
    CHECK(roving::async([](std::unique_ptr<int> n) -> const std::string { return std::string(*n, 'x'); },
                        std::make_unique<int>(2)).get() == "xx");
    roving::future<void> nothing = roving::async([&] { target = 1; });
    nothing.wait();
    CHECK(target == 1 && nothing.valid());
    nothing.get();
    CHECK(thrown_by<std::future_error>([&] { nothing.get(); }).code() == std::future_errc::no_state);
}

static void async_passes_an_exception_through_its_future()
{
    auto failure = roving::async([]() -> int { throw std::domain_error("diverged"); });
    CHECK(thrown_by<std::domain_error>([&] { failure.get(); }).what() == std::string("diverged") && !failure.valid());
}

static void a_future_can_be_polled_and_waits_when_it_is_dropped()
{
    roving::mutex gate;
    gate.lock();
    auto blocked = roving::async([&] { std::lock_guard held(gate); });
    CHECK(blocked.wait_for(1ms) == std::future_status::timeout);
    gate.unlock();
    while (blocked.wait_for(0s) != std::future_status::ready)
        continue;

    bool has_ended = false;
    static_cast<void>(roving::async([&] {
        roving::this_thread::sleep_for(1ms);
        has_ended = true;
        throw 1;
    }));
    CHECK(has_ended);
}

static void each_ult_keeps_its_exception_and_its_thread_locals()
{
    static thread_local int local;
    std::vector<roving::jthread> threads;
    for (int i = 0; i < 50; i++)
        threads.emplace_back([i] {
            // Through a pointer, so that the address is not worked out only once.
            int *(*volatile address)() = [] { return &local; };
            const int *first = address();
            try {
                throw i;
            } catch (int) {
                roving::this_thread::sleep_for(100us);
                CHECK(thrown_by<int>([] { throw; }) == i);
            }
            CHECK(!std::current_exception() && address() == first);
        });
}

static void misuse_throws()
{
    roving::thread none;
    CHECK(fails_with(std::errc::invalid_argument, [&] { none.join(); }));
    CHECK(fails_with(std::errc::invalid_argument, [&] { none.detach(); }));

    roving::mutex lock;
    std::unique_lock held(lock);
    roving::thread self;
    self = roving::thread([&] {
        std::lock_guard turn(lock);
        CHECK(fails_with(std::errc::resource_deadlock_would_occur, [&] { self.join(); }));
    });
    held.unlock();
    self.join();
    CHECK(fails_with(std::errc::operation_not_permitted, [&] { roving::condition_variable().wait(held); }));
}

static void without_a_runtime_a_spawn_throws_and_frees_its_callable()
{
    auto witness = std::make_shared<int>();
    CHECK(fails_with(std::errc::operation_not_permitted, [&] { roving::thread([witness] {}).join(); }));
    CHECK(fails_with(std::errc::operation_not_permitted, [&] { roving::async([witness] {}).get(); }));
    CHECK(fails_with(std::errc::invalid_argument, [] { roving::runtime runtime(-1); }));
    CHECK(witness.use_count() == 1);
}

static void commit(const std::string &mistake)
{
    roving::runtime runtime(1);
    if (mistake == "escape")
        roving::thread([] { throw std::runtime_error("escaped"); }).join();
    if (mistake == "unjoined")
        roving::thread([] {});
}

int main(int count, char **words)
{
    if (count > 1) {
        commit(words[1]);
        return 0;
    }
    without_a_runtime_a_spawn_throws_and_frees_its_callable();
    for (int workers : {1, 3}) {
        std::atomic<bool> detached_has_ended = false;
        {
            roving::runtime runtime(workers);
            a_thousand_threads_hold_a_lock_across_a_yield();
            arguments_are_copied_moved_or_referred_to();
            the_callable_is_destroyed_in_its_ult_before_the_join();
            ids_tell_threads_apart();
            a_jthread_joins_when_it_is_destroyed_or_assigned_to();
            a_jthread_is_asked_to_stop();
            scoped_lock_takes_two_mutexes_in_either_order();
            a_queue_runs_from_an_os_thread_to_ults();
            timed_waits_last_their_time_on_any_clock();
            the_longest_timeouts_do_not_overflow();
            async_returns_every_kind_of_result();
            async_passes_an_exception_through_its_future();
            a_future_can_be_polled_and_waits_when_it_is_dropped();
            each_ult_keeps_its_exception_and_its_thread_locals();
            misuse_throws();
            roving::thread([&] {
                roving::this_thread::sleep_for(5ms);
                detached_has_ended = true;
            }).detach();
        }
        CHECK(detached_has_ended);
    }

    // A static runtime stops while the process exits.
    static roving::runtime lasting(2);
    roving::thread([] {
        roving::this_thread::sleep_for(5ms);
        std::puts("all passed");
    }).detach();
}
