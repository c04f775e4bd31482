// roving.hpp: ULTs for C++17 and later, in the shape of <thread>, <mutex>, <condition_variable> and <future>.
// Link with libabt.so.1.
//
// Each name means what it does in std, unless its comment says otherwise. A ULT that waits lets the other ULTs of its
// worker run, and an OS thread sleeps. Any mix of the two may share an object. Failures throw std::system_error.
#ifndef ROVING_HPP_INCLUDED
#define ROVING_HPP_INCLUDED

#if __cplusplus < 201703L
#error "roving.hpp needs C++17 or later; roving.h works with C++11"
#endif

#include "abt.h"
#include "roving.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>

#if __cplusplus >= 202002L && __has_include(<stop_token>)
#include <stop_token>
#endif

namespace roving {

// Not part of the interface.
namespace detail {

inline void check(int error, const char *call)
{
    if (error != 0)
        throw std::system_error(error, std::generic_category(), call);
}

template <class F, class Self> using unless_same = std::enable_if_t<!std::is_same_v<std::decay_t<F>, Self>>;
template <class F, class... Args> using result_of = std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>;

// A callable and its arguments, copied or moved in by the spawner.
template <class... Parts> struct call {
    template <class... Given> explicit call(std::in_place_t, Given &&...given) : parts(std::forward<Given>(given)...) {}

    decltype(auto) operator()()
    {
        return std::apply([](Parts &...each) -> decltype(auto) { return std::invoke(std::move(each)...); }, parts);
    }

    std::tuple<Parts...> parts;
};

// Being noexcept, it ends the program with std::terminate before an exception can reach the library's frames.
template <class Call> void run(void *call) noexcept
{
    std::unique_ptr<Call> owned(static_cast<Call *>(call));
    static_cast<void>((*owned)());
}

// Times are compared in this type, in which duration::max() and time_point::max() do not overflow.
using span = std::chrono::duration<long double, std::nano>;

template <class Rep, class Period> auto deadline_after(const std::chrono::duration<Rep, Period> &time)
{
    return std::chrono::steady_clock::now() + span(time);
}

// How long to wait before the deadline's clock is read again. It is zero once the deadline has come.
template <class Clock, class Duration>
std::chrono::nanoseconds next_wait(const std::chrono::time_point<Clock, Duration> &deadline)
{
    constexpr std::chrono::hours longest(24);
    const span left = span(deadline.time_since_epoch()) - span(Clock::now().time_since_epoch());
    if (left > longest)
        return longest;
    return left > span::zero() ? std::chrono::ceil<std::chrono::nanoseconds>(left) : std::chrono::nanoseconds::zero();
}

struct ids;

} // namespace detail

// Keeps Roving's runtime running; see roving_start. The destructor that ends the runtime waits for detached ULTs.
class runtime {
public:
    // With as many workers as ROVING_WORKERS says.
    runtime() : runtime(0) {}
    explicit runtime(int workers) { detail::check(roving_start(workers), "roving::runtime"); }
    runtime(const runtime &) = delete;
    runtime &operator=(const runtime &) = delete;
    // A stop that is refused says why, and leaves the runtime running.
    ~runtime() { roving_stop(); }
};

// A ULT. It stays on the worker that starts it, and shares that worker's thread_local variables with other ULTs.
class thread {
public:
    class id {
    public:
        id() noexcept = default;

        friend bool operator==(id a, id b) noexcept { return a.number_ == b.number_; }
        friend bool operator!=(id a, id b) noexcept { return a.number_ != b.number_; }
        friend bool operator<(id a, id b) noexcept { return a.number_ < b.number_; }
        friend bool operator<=(id a, id b) noexcept { return a.number_ <= b.number_; }
        friend bool operator>(id a, id b) noexcept { return a.number_ > b.number_; }
        friend bool operator>=(id a, id b) noexcept { return a.number_ >= b.number_; }

        template <class Char, class Traits>
        friend std::basic_ostream<Char, Traits> &operator<<(std::basic_ostream<Char, Traits> &out, id self)
        {
            return out << self.number_;
        }

    private:
        friend thread;
        friend detail::ids;
        explicit id(std::uintptr_t number) noexcept : number_(number) {}

        std::uintptr_t number_ = 0;
    };

    thread() noexcept = default;

    template <class F, class... Args, class = detail::unless_same<F, thread>> explicit thread(F &&f, Args &&...args)
    {
        static_assert(std::is_invocable_v<std::decay_t<F>, std::decay_t<Args>...>,
                      "a roving::thread's function must accept its arguments as rvalues; use std::ref for a reference");
        using call = detail::call<std::decay_t<F>, std::decay_t<Args>...>;
        auto owned = std::make_unique<call>(std::in_place, std::forward<F>(f), std::forward<Args>(args)...);
        detail::check(roving_spawn(detail::run<call>, owned.get(), &ult_), "roving::thread");
        static_cast<void>(owned.release());
    }

    thread(thread &&other) noexcept { swap(other); }

    thread &operator=(thread &&other) noexcept
    {
        if (joinable())
            std::terminate();
        swap(other);
        return *this;
    }

    ~thread()
    {
        if (joinable())
            std::terminate();
    }

    bool joinable() const noexcept { return ult_ != nullptr; }
    id get_id() const noexcept { return id(reinterpret_cast<std::uintptr_t>(ult_)); }

    void join()
    {
        detail::check(roving_join(ult_), "roving::thread::join");
        ult_ = nullptr;
    }

    void detach()
    {
        detail::check(roving_detach(ult_), "roving::thread::detach");
        ult_ = nullptr;
    }

    void swap(thread &other) noexcept { std::swap(ult_, other.ult_); }
    friend void swap(thread &a, thread &b) noexcept { a.swap(b); }

private:
    roving_ult *ult_ = nullptr;
};

struct detail::ids {
    static thread::id of_caller() noexcept { return thread::id(roving_self_id()); }
    static std::uintptr_t number(thread::id id) noexcept { return id.number_; }
};

namespace this_thread {

inline thread::id get_id() noexcept { return detail::ids::of_caller(); }
inline void yield() noexcept { roving_yield(); }

// It lets other ULTs run even if the deadline has passed.
template <class Clock, class Duration> void sleep_until(const std::chrono::time_point<Clock, Duration> &deadline)
{
    auto wait = detail::next_wait(deadline);
    do {
        roving_sleep(std::chrono::duration<double>(wait).count());
        wait = detail::next_wait(deadline);
    } while (wait.count() > 0);
}

template <class Rep, class Period> void sleep_for(const std::chrono::duration<Rep, Period> &time)
{
    this_thread::sleep_until(detail::deadline_after(time));
}

} // namespace this_thread

// jthread has two layouts. Their names differ, so that files which disagree about the standard cannot mix them up.
#ifdef __cpp_lib_jthread
inline namespace with_stop_tokens {
#else
inline namespace without_stop_tokens {
#endif

// A thread whose destructor joins it. Where std::stop_token exists, the destructor first requests a stop.
class jthread {
public:
    using id = thread::id;

    jthread() noexcept = default;

    template <class F, class... Args, class = detail::unless_same<F, jthread>> explicit jthread(F &&f, Args &&...args)
    {
#ifdef __cpp_lib_jthread
        stop_ = std::stop_source();
        if constexpr (std::is_invocable_v<std::decay_t<F>, std::stop_token, std::decay_t<Args>...>)
            thread_ = thread(std::forward<F>(f), stop_.get_token(), std::forward<Args>(args)...);
        else
#endif
            thread_ = thread(std::forward<F>(f), std::forward<Args>(args)...);
    }

    jthread(jthread &&) noexcept = default;

    jthread &operator=(jthread &&other) noexcept
    {
        jthread(std::move(other)).swap(*this);
        return *this;
    }

    ~jthread()
    {
        if (!joinable())
            return;
#ifdef __cpp_lib_jthread
        request_stop();
#endif
        join();
    }

    bool joinable() const noexcept { return thread_.joinable(); }
    id get_id() const noexcept { return thread_.get_id(); }
    void join() { thread_.join(); }
    void detach() { thread_.detach(); }

    void swap(jthread &other) noexcept
    {
        thread_.swap(other.thread_);
#ifdef __cpp_lib_jthread
        stop_.swap(other.stop_);
#endif
    }

    friend void swap(jthread &a, jthread &b) noexcept { a.swap(b); }

#ifdef __cpp_lib_jthread
    std::stop_source get_stop_source() noexcept { return stop_; }
    std::stop_token get_stop_token() const noexcept { return stop_.get_token(); }
    bool request_stop() noexcept { return stop_.request_stop(); }
#endif

private:
#ifdef __cpp_lib_jthread
    std::stop_source stop_{std::nostopstate};
#endif
    thread thread_;
};

} // inline namespace

// It may be held across any wait, and needs no runtime.
class mutex {
public:
    constexpr mutex() noexcept = default;
    mutex(const mutex &) = delete;
    mutex &operator=(const mutex &) = delete;

    void lock() { ABT_mutex_lock(handle()); }
    bool try_lock() noexcept { return ABT_mutex_trylock(handle()) == ABT_SUCCESS; }
    void unlock() noexcept { ABT_mutex_unlock(handle()); }

private:
    friend class condition_variable;
    ABT_mutex handle() noexcept { return reinterpret_cast<ABT_mutex>(&memory_); }

    ABT_mutex_memory memory_ = ABT_MUTEX_INITIALIZER;
};

// A wait that times out has let other ULTs run, however short it was, so a loop of such waits cannot starve them.
class condition_variable {
public:
    constexpr condition_variable() noexcept = default;
    condition_variable(const condition_variable &) = delete;
    condition_variable &operator=(const condition_variable &) = delete;

    void notify_one() noexcept { ABT_cond_signal(handle()); }
    void notify_all() noexcept { ABT_cond_broadcast(handle()); }

    void wait(std::unique_lock<mutex> &lock) { require(ABT_cond_wait(handle(), held(lock)) == ABT_SUCCESS); }

    template <class Predicate> void wait(std::unique_lock<mutex> &lock, Predicate is_ready)
    {
        while (!is_ready())
            wait(lock);
    }

    template <class Clock, class Duration>
    std::cv_status wait_until(std::unique_lock<mutex> &lock, const std::chrono::time_point<Clock, Duration> &deadline)
    {
        const std::timespec end = on_wall_clock(detail::next_wait(deadline));
        const int code = ABT_cond_timedwait(handle(), held(lock), &end);
        require(code == ABT_SUCCESS || code == ABT_ERR_COND_TIMEDOUT);
        if (code == ABT_SUCCESS || detail::next_wait(deadline).count() > 0)
            return std::cv_status::no_timeout;
        lock.unlock();
        this_thread::yield();
        lock.lock();
        return std::cv_status::timeout;
    }

    template <class Clock, class Duration, class Predicate>
    bool wait_until(std::unique_lock<mutex> &lock, const std::chrono::time_point<Clock, Duration> &deadline,
                    Predicate is_ready)
    {
        while (!is_ready())
            if (wait_until(lock, deadline) == std::cv_status::timeout)
                return is_ready();
        return true;
    }

    template <class Rep, class Period>
    std::cv_status wait_for(std::unique_lock<mutex> &lock, const std::chrono::duration<Rep, Period> &time)
    {
        return wait_until(lock, detail::deadline_after(time));
    }

    template <class Rep, class Period, class Predicate>
    bool wait_for(std::unique_lock<mutex> &lock, const std::chrono::duration<Rep, Period> &time, Predicate is_ready)
    {
        return wait_until(lock, detail::deadline_after(time), std::move(is_ready));
    }

private:
    // A wait is refused if its lock is not held, or if the caller is an Argobots tasklet.
    static void require(bool is_allowed)
    {
        if (!is_allowed)
            throw std::system_error(std::make_error_code(std::errc::operation_not_permitted),
                                    "roving::condition_variable: a wait needs a held lock, and a caller that can wait");
    }

    static ABT_mutex held(std::unique_lock<mutex> &lock)
    {
        require(lock.owns_lock());
        return lock.mutex()->handle();
    }

    // The library turns it back into a span at once, so a later change of the wall clock does not matter.
    static std::timespec on_wall_clock(std::chrono::nanoseconds wait)
    {
        const std::chrono::nanoseconds end = std::chrono::system_clock::now().time_since_epoch() + wait;
        const auto seconds = std::chrono::floor<std::chrono::seconds>(end);
        return {seconds.count(), (end - seconds).count()};
    }

    ABT_cond handle() noexcept { return reinterpret_cast<ABT_cond>(&memory_); }

    ABT_cond_memory memory_ = ABT_COND_INITIALIZER;
};

template <class T> class future;

// Runs the function as a new ULT, always: there is no deferred policy.
template <class F, class... Args> [[nodiscard]] future<detail::result_of<F, Args...>> async(F &&f, Args &&...args);

// What async returns. Like the one from std::async, it waits for the function when it is destroyed or assigned to.
template <class T> class future {
public:
    future() noexcept = default;

    bool valid() const noexcept { return state_ != nullptr; }

    // Returns the function's result, or throws its exception. The future is then no longer valid.
    T get()
    {
        checked().ult.join();
        const std::unique_ptr<state> ended = std::move(state_);
        if (ended->error)
            std::rethrow_exception(ended->error);
        if constexpr (std::is_reference_v<T>)
            return static_cast<T>(**ended->value);
        else if constexpr (!std::is_void_v<T>)
            return std::move(*ended->value);
    }

    void wait() const
    {
        state &shared = checked();
        std::unique_lock<mutex> lock(shared.lock);
        shared.ended.wait(lock, [&] { return shared.has_ended; });
    }

    template <class Clock, class Duration>
    std::future_status wait_until(const std::chrono::time_point<Clock, Duration> &deadline) const
    {
        state &shared = checked();
        std::unique_lock<mutex> lock(shared.lock);
        const bool has_ended = shared.ended.wait_until(lock, deadline, [&] { return shared.has_ended; });
        return has_ended ? std::future_status::ready : std::future_status::timeout;
    }

    template <class Rep, class Period> std::future_status wait_for(const std::chrono::duration<Rep, Period> &time) const
    {
        return wait_until(detail::deadline_after(time));
    }

private:
    template <class F, class... Args> friend future<detail::result_of<F, Args...>> async(F &&, Args &&...);

    using object = std::conditional_t<std::is_void_v<T>, bool, std::remove_cv_t<T>>;
    using stored = std::conditional_t<std::is_reference_v<T>, std::remove_reference_t<T> *, object>;

    struct state {
        ~state()
        {
            if (ult.joinable())
                ult.join();
        }

        template <class... Parts> void fulfil(Parts &&...parts)
        {
            try {
                if constexpr (std::is_void_v<T>) {
                    std::invoke(std::forward<Parts>(parts)...);
                } else if constexpr (std::is_reference_v<T>) {
                    T result = std::invoke(std::forward<Parts>(parts)...);
                    value = std::addressof(result);
                } else {
                    value.emplace(std::invoke(std::forward<Parts>(parts)...));
                }
            } catch (...) {
                error = std::current_exception();
            }
            const std::lock_guard<mutex> held(lock);
            has_ended = true;
            ended.notify_all();
        }

        std::optional<stored> value;
        std::exception_ptr error;
        mutex lock;
        condition_variable ended;
        bool has_ended = false;
        thread ult;
    };

    state &checked() const
    {
        if (!valid())
            throw std::future_error(std::future_errc::no_state);
        return *state_;
    }

    std::unique_ptr<state> state_;
};

template <class F, class... Args> future<detail::result_of<F, Args...>> async(F &&f, Args &&...args)
{
    using result = future<detail::result_of<F, Args...>>;
    result pending;
    pending.state_ = std::make_unique<typename result::state>();
    auto fulfil = [state = pending.state_.get()](auto &&...parts) { state->fulfil(std::move(parts)...); };
    pending.state_->ult = thread(fulfil, std::forward<F>(f), std::forward<Args>(args)...);
    return pending;
}

} // namespace roving

template <> struct std::hash<roving::thread::id> {
    std::size_t operator()(roving::thread::id id) const noexcept
    {
        return std::hash<std::uintptr_t>()(roving::detail::ids::number(id));
    }
};

#endif
