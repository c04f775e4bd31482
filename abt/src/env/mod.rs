//! Argobots' environment variables.
//!
//! Each is read as `ABT_NAME`, or else `ABT_ENV_NAME`. As in Argobots, a number is clamped to its range, and a value
//! that makes no sense leaves the default in force. We also say so.

mod affinity;

use std::ffi::c_int;
use std::fmt::Display;
use std::ops::RangeInclusive;

pub use affinity::Affinity;

use crate::runtime::say;

/// What `ABT_STACK_OVERFLOW_CHECK` asks for, beyond the guard below every stack that we allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackGuard {
    None,
    /// A page within the stack as reported, if `mprotect` allows.
    Mprotect,
    /// The same, and it is fatal if `mprotect` fails.
    MprotectStrict,
}

/// The variables that mean something to us. The others tune Argobots' own allocator and locks.
#[derive(Debug)]
pub struct Settings {
    pub max_xstreams: c_int,
    pub thread_stacksize: usize,
    pub sched_stacksize: usize,
    /// How many free stacks a stream may cache, if the variable says.
    pub max_cached_stacks: Option<usize>,
    pub sched_event_freq: u32,
    pub sched_sleep_nsec: u64,
    pub print_config: bool,
    pub print_raw_stack: bool,
    pub use_log: bool,
    pub use_debug: bool,
    pub stack_guard: StackGuard,
    /// `None` if binding is turned off.
    pub affinity: Option<Affinity>,
    /// Whether the variable asks for each stream to be bound as it starts.
    pub binds_streams: bool,
}

impl Settings {
    /// Reads the environment as it is now. `thread_stacksize` is the default for that setting.
    pub fn read(thread_stacksize: usize) -> Self {
        Self::from_variables(&Variables(&|name| std::env::var(name).ok()), thread_stacksize)
    }

    fn from_variables(variables: &Variables<'_>, thread_stacksize: usize) -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let [cpus, page] = [libc::_SC_NPROCESSORS_ONLN, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        let stack_guard = variables.parse("STACK_OVERFLOW_CHECK", parse_stack_guard).unwrap_or(StackGuard::None);
        let guard_room = if stack_guard == StackGuard::None { 0 } else { 2 * page as usize };
        let stacksize = |name, default: usize| {
            variables.number(name, (default + guard_room) as u64, 512..=u64::MAX / 2).next_multiple_of(64) as usize
        };
        let affinity = variables.parse("SET_AFFINITY", parse_affinity);
        Self {
            max_xstreams: variables.number("MAX_NUM_XSTREAMS", cpus as u64, 1..=c_int::MAX as u64 / 2) as c_int,
            thread_stacksize: stacksize("THREAD_STACKSIZE", thread_stacksize),
            sched_stacksize: stacksize("SCHED_STACKSIZE", 4 << 20),
            max_cached_stacks: variables.parse("MEM_MAX_NUM_STACKS", parse_number).map(|count| count.max(2) as usize),
            sched_event_freq: variables.number("SCHED_EVENT_FREQ", 50, 1..=u64::from(u32::MAX / 2)) as u32,
            sched_sleep_nsec: variables.number("SCHED_SLEEP_NSEC", 100, 0..=u64::MAX / 2),
            print_config: variables.flag("PRINT_CONFIG", false),
            print_raw_stack: variables.flag("PRINT_RAW_STACK", true),
            use_log: variables.flag("USE_LOG", false),
            use_debug: variables.flag("USE_DEBUG", false),
            stack_guard,
            binds_streams: matches!(affinity, Some(Some(_))),
            affinity: affinity.unwrap_or(Some(Affinity::default())),
        }
    }
}

/// A way to look up a variable by its full name.
struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn parse<T, E: Display>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let names = [format!("ABT_{name}"), format!("ABT_ENV_{name}")];
        let (name, text) = names.iter().find_map(|name| Some((name, self.0(name)?)))?;
        parse(text.trim()).map_err(|why| say(format_args!("ignoring {name}={text:?}: {why}"))).ok()
    }

    fn flag(&self, name: &str, default: bool) -> bool {
        self.parse(name, parse_flag).unwrap_or(default)
    }

    fn number(&self, name: &str, default: u64, range: RangeInclusive<u64>) -> u64 {
        self.parse(name, parse_number).unwrap_or(default).clamp(*range.start(), *range.end())
    }
}

fn parse_number(mut text: &str) -> Result<u64, &'static str> {
    take_integer(&mut text).map(|number| number.max(0) as u64).ok_or("expected a number")
}

fn parse_flag(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "y" | "yes" | "true" | "on" => Ok(true),
        "0" | "n" | "no" | "false" | "off" => Ok(false),
        _ => Err("expected yes or no"),
    }
}

fn parse_stack_guard(text: &str) -> Result<StackGuard, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "mprotect" => Ok(StackGuard::Mprotect),
        "mprotect_strict" => Ok(StackGuard::MprotectStrict),
        "none" | "" => Ok(StackGuard::None),
        _ => Err("expected mprotect, mprotect_strict or none"),
    }
}

/// "0" and "1" are lists of one CPU here, and not flags.
fn parse_affinity(text: &str) -> Result<Option<Affinity>, String> {
    match parse_flag(text) {
        Ok(on) if text.starts_with(char::is_alphabetic) => Ok(on.then(Affinity::default)),
        _ => text.parse().map(Some),
    }
}

/// Takes any number of signs and then digits from the front of `text`. Too large a number saturates.
fn take_integer(text: &mut &str) -> Option<i64> {
    let signed = text.trim_start();
    let unsigned = signed.trim_start_matches(['+', '-']);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = unsigned.strip_suffix(rest).filter(|digits| !digits.is_empty())?;
    let magnitude = digits.parse().unwrap_or(i64::MAX);
    let minuses = signed.strip_suffix(unsigned)?.matches('-').count();
    *text = rest;
    Some(if minuses.is_multiple_of(2) { magnitude } else { -magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&str, &str)]) -> Settings {
        let lookup = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Settings::from_variables(&Variables(&lookup), 1 << 18)
    }

    #[test]
    fn the_short_name_wins_over_the_alias() {
        let alias = ("ABT_ENV_SCHED_EVENT_FREQ", "7");
        assert_eq!(settings(&[alias]).sched_event_freq, 7);
        assert_eq!(settings(&[alias, ("ABT_SCHED_EVENT_FREQ", "9")]).sched_event_freq, 9);
    }

    #[test]
    fn a_stack_size_is_clamped_and_rounded() {
        let size = |text| settings(&[("ABT_THREAD_STACKSIZE", text)]).thread_stacksize;
        assert_eq!([" +70000", "-5", "1", "large"].map(size), [70016, 512, 512, 1 << 18]);
        assert_eq!(size("99999999999999999999999"), 1 << 63);
    }

    #[test]
    fn a_guard_inside_the_stack_enlarges_only_the_default() {
        let guard = ("ABT_STACK_OVERFLOW_CHECK", "MPROTECT_strict");
        assert_eq!(settings(&[guard]).stack_guard, StackGuard::MprotectStrict);
        assert!(settings(&[guard]).thread_stacksize >= (1 << 18) + 8192);
        assert_eq!(settings(&[guard, ("ABT_THREAD_STACKSIZE", "65536")]).thread_stacksize, 65536);
    }

    #[test]
    fn only_a_word_turns_affinity_off() {
        let second_stream = |text| Some(settings(&[("ABT_SET_AFFINITY", text)]).affinity?.cpus_of(1, &[4, 5]));
        assert_eq!(["No", "0", "yes", "{"].map(second_stream), [None, Some(vec![4]), Some(vec![5]), Some(vec![5])]);
    }
}
