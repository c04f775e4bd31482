//! The signals that a setting can name.

use std::ffi::c_int;
use std::fmt;

/// Those that a program can catch and go on from.
const NAMED: [(&str, c_int); 16] = [
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("QUIT", libc::SIGQUIT),
    ("HUP", libc::SIGHUP),
    ("INT", libc::SIGINT),
    ("TERM", libc::SIGTERM),
    ("ALRM", libc::SIGALRM),
    ("CONT", libc::SIGCONT),
    ("TSTP", libc::SIGTSTP),
    ("URG", libc::SIGURG),
    ("XCPU", libc::SIGXCPU),
    ("VTALRM", libc::SIGVTALRM),
    ("PROF", libc::SIGPROF),
    ("WINCH", libc::SIGWINCH),
    ("IO", libc::SIGIO),
    ("PWR", libc::SIGPWR),
];

/// A signal that can ask for a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(c_int);

impl Signal {
    /// Its number.
    pub fn number(self) -> i32 {
        self.0
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase();
        let name = text.strip_prefix("SIG").unwrap_or(&text);
        let number = match name.strip_prefix("RTMIN") {
            Some("") => libc::SIGRTMIN(),
            Some(offset) => libc::SIGRTMIN() + c_int::from(offset.strip_prefix('+')?.parse::<u8>().ok()?),
            None => NAMED.iter().find(|named| named.0 == name).map(|named| named.1).or_else(|| text.parse().ok())?,
        };
        let is_real_time = (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&number);
        (is_real_time || NAMED.iter().any(|named| named.1 == number)).then_some(Self(number))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMED.iter().find(|named| named.1 == self.0) {
            Some((name, _)) => write!(out, "SIG{name}"),
            None => write!(out, "SIGRTMIN+{}", self.0 - libc::SIGRTMIN()),
        }
    }
}
