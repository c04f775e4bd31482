//! What the kernel says about this process, and the limits that it sets.

use std::fs;
use std::time::Duration;

/// The names of the process's threads.
pub fn threads() -> Vec<String> {
    let name = |task: std::io::Result<fs::DirEntry>| fs::read_to_string(task.ok()?.path().join("comm")).ok();
    fs::read_dir("/proc/self/task").unwrap().filter_map(name).map(|name| name.trim().to_owned()).collect()
}

pub fn threads_named(name: &str) -> usize {
    threads().iter().filter(|each| *each == name).count()
}

pub fn open_descriptors() -> usize {
    // The listing has a descriptor of its own.
    fs::read_dir("/proc/self/fd").unwrap().count() - 1
}

pub fn address_space() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmSize:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

pub fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// How many pages the process has touched for the first time, or again after it gave them back.
pub fn minor_faults() -> i64 {
    // SAFETY: all zero is a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_SELF, &mut usage), 0);
        usage.ru_minflt
    }
}

/// The CPU time that all threads use while `call` runs. Unlike the time on the wall, a loaded machine leaves it alone.
pub fn cpu_time_of(call: impl FnOnce()) -> Duration {
    let so_far = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live `timespec`.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let start = so_far();
    call();
    so_far() - start
}

/// Sets a soft limit, or the hard limit if that is lower, and returns what it set.
pub fn set_limit(resource: libc::__rlimit_resource_t, value: u64) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to a live `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        limit.rlim_cur = value.min(limit.rlim_max);
        assert_eq!(libc::setrlimit(resource, &limit), 0);
    }
    limit.rlim_cur
}
