//! The wall clock, deadlines on it, and timers.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::ffi::{Error, Handle, Kind, Out, Status, actions, getters, object};

/// Seconds since the epoch, as `ABT_get_wtime` gives them.
pub fn now() -> f64 {
    since_epoch().as_secs_f64()
}

fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// When the wall clock will show `time`, unless it is set meanwhile. `None` if that is too far off to represent.
pub fn deadline_at(time: Option<&libc::timespec>) -> Result<Option<Instant>, Error> {
    let time = time.ok_or(Error::INV_ARG)?;
    // Programs add to the nanoseconds without carrying, which Argobots allows.
    let nanoseconds = i128::from(time.tv_sec) * 1_000_000_000 + i128::from(time.tv_nsec);
    let left = u64::try_from((nanoseconds - since_epoch().as_nanos() as i128).max(0)).ok();
    Ok(left.and_then(|left| Instant::now().checked_add(Duration::from_nanos(left))))
}

/// An `ABT_timer`.
#[derive(Clone)]
struct Timer {
    start: Cell<Instant>,
    stop: Cell<Instant>,
}

object!(Timer, Kind::Timer, Error::INV_TIMER, free: ABT_timer_free);

impl Timer {
    fn new() -> Self {
        let now = Instant::now();
        Self { start: Cell::new(now), stop: Cell::new(now) }
    }

    fn stop(&self) -> &Self {
        self.stop.set(Instant::now());
        self
    }

    /// Negative if it has been started again since it was stopped.
    fn seconds(&self) -> f64 {
        let (start, stop) = (self.start.get(), self.stop.get());
        stop.duration_since(start).as_secs_f64() - start.duration_since(stop).as_secs_f64()
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_get_wtime() -> f64 {
    now()
}

#[unsafe(no_mangle)]
extern "C" fn ABT_timer_create(created: Out<Handle<Timer>>) -> Status {
    created.create(|| Ok(Timer::new()))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_timer_dup(timer: Handle<Timer>, created: Out<Handle<Timer>>) -> Status {
    created.create(|| timer.get().cloned())
}

actions! {
    ABT_timer_start(timer: Timer) = timer.start.set(Instant::now());
    ABT_timer_stop(timer: Timer) = timer.stop();
}

getters! {
    ABT_timer_read(timer: Timer) -> f64 = timer.seconds();
    ABT_timer_stop_and_read(timer: Timer) -> f64 = timer.stop().seconds();
}

#[unsafe(no_mangle)]
extern "C" fn ABT_timer_stop_and_add(timer: Handle<Timer>, total: Out<f64>) -> Status {
    total.set(timer.get()?.stop().seconds() + total.get()?)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_timer_get_overhead(seconds: Out<f64>) -> Status {
    const SAMPLES: u32 = 1000;
    let total: f64 = (0..SAMPLES).map(|_| Timer::new().stop().seconds()).sum();
    seconds.set(total / f64::from(SAMPLES))
}
