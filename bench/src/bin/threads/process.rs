//! What this process has used.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

pub fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("procfs is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("the status gives VmRSS");
    line.trim_end_matches("kB").trim().parse::<u64>().expect("VmRSS is a number") * 1024
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The percentage of one core that all threads use while `sleep` sleeps for the time that it is given.
pub fn idle_percent(sleep: impl FnOnce(Duration)) -> f64 {
    let (start, used) = (Instant::now(), cpu_time());
    sleep(Duration::from_millis(300));
    100.0 * (cpu_time() - used).as_secs_f64() / start.elapsed().as_secs_f64()
}
