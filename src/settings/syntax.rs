//! How each kind of value is typed and shown.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{Checks, ProgressDriver, Signal, StallAction, ThreadLevel};
use crate::component::ComponentList;

/// One kind of value.
pub(super) struct Syntax<T> {
    /// Completes the sentence "it accepts ...".
    pub accepts: &'static str,
    /// Reads text that has no space at either end.
    pub parse: fn(&str) -> Option<T>,
    pub show: fn(&T) -> Value,
}

pub(super) const WORKERS: Syntax<usize> = Syntax {
    accepts: "a whole number from 1 to 4096",
    parse: |text| text.parse().ok().filter(|count| (1..=4096).contains(count)),
    show: |&count| Value::Count(count),
};

pub(super) const STACK_SIZE: Syntax<usize> = Syntax {
    accepts: "a size from 8 KiB to 64 GiB, such as 65536, 64k, 64KiB or 1.5 MB",
    parse: |text| size(text).filter(|bytes| (8 << 10..=64 << 30).contains(bytes)),
    show: |&bytes| Value::Bytes(bytes),
};

pub(super) const DURATION: Syntax<Duration> = Syntax {
    accepts: "a time in seconds, or with one of the units ns, us, ms, s, min and h, such as 0.5 or 500ms",
    parse: duration,
    show: |&time| Value::Time(time),
};

pub(super) const TIMEOUT: Syntax<Option<Duration>> = Syntax {
    accepts: "a time in seconds or with a unit, such as 30, 500ms or 2min, or 0 or off",
    parse: |text| if is_off(text) { Some(None) } else { duration(text).map(|time| (!time.is_zero()).then_some(time)) },
    show: |time| time.map_or(Value::Unset, Value::Time),
};

pub(super) const SIGNAL: Syntax<Option<Signal>> = Syntax {
    accepts: "the name or number of a signal that a program can go on from, such as USR1, SIGQUIT or RTMIN+2, or off",
    parse: |text| if is_off(text) { Some(None) } else { Signal::parse(text).map(Some) },
    show: |signal| signal.map_or(Value::Unset, |signal| Value::Text(signal.to_string())),
};

pub(super) const PATH: Syntax<Option<PathBuf>> = Syntax {
    accepts: "a file's path, in which %r stands for the rank, or off",
    parse: |text| Some((!is_off(text)).then(|| text.into())),
    show: |path| path.as_ref().map_or(Value::Unset, |path| Value::Text(path.display().to_string())),
};

pub(super) const FOLDER: Syntax<Option<PathBuf>> = Syntax { accepts: "a directory's path, or off", ..PATH };

pub(super) const STALL_ACTION: Syntax<StallAction> = Syntax {
    accepts: "report or abort",
    parse: |text| variant_named(text, [StallAction::Report, StallAction::Abort]),
    show: name_of_variant,
};

pub(super) const CHECKS: Syntax<Checks> = Syntax {
    accepts: "collectives, or off",
    parse: |text| {
        let collectives = text.eq_ignore_ascii_case("collectives");
        (collectives || is_off(text)).then_some(Checks { collectives })
    },
    show: |checks| if checks.collectives { Value::Text("collectives".to_owned()) } else { Value::Unset },
};

pub(super) fn variant_named<T: fmt::Debug>(text: &str, variants: impl IntoIterator<Item = T>) -> Option<T> {
    variants.into_iter().find(|variant| text.eq_ignore_ascii_case(&format!("{variant:?}")))
}

fn name_of_variant(variant: &impl fmt::Debug) -> Value {
    Value::Text(format!("{variant:?}").to_lowercase())
}

fn is_off(text: &str) -> bool {
    ["", "0", "off", "none"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) const THREAD_LEVEL: Syntax<ThreadLevel> = Syntax {
    accepts: "single, funneled, serialized or multiple, the same after MPI_THREAD_, or 0 to 3",
    parse: ThreadLevel::parse,
    show: |level| Value::Text(level.to_string()),
};

pub(super) const PROGRESS: Syntax<ProgressDriver> = Syntax {
    accepts: "waiters or thread",
    parse: |text| variant_named(text, [ProgressDriver::Waiters, ProgressDriver::Thread]),
    show: name_of_variant,
};

pub(super) const FLAG: Syntax<bool> = Syntax {
    accepts: "yes or no",
    parse: |text| match &*text.to_ascii_lowercase() {
        "yes" | "on" | "true" | "1" => Some(true),
        "no" | "off" | "false" | "0" => Some(false),
        _ => None,
    },
    show: |&flag| Value::Text(if flag { "yes" } else { "no" }.to_owned()),
};

pub(super) const AUTOMATIC_FLAG: Syntax<Option<bool>> = Syntax {
    accepts: "auto, yes or no",
    parse: |text| if text.eq_ignore_ascii_case("auto") { Some(None) } else { (FLAG.parse)(text).map(Some) },
    show: |flag| flag.as_ref().map_or_else(|| Value::Text("auto".to_owned()), FLAG.show),
};

pub(super) const COMPONENTS: Syntax<ComponentList> = Syntax {
    accepts: ComponentList::ACCEPTS,
    parse: ComponentList::parse,
    show: |list| if *list == ComponentList::default() { Value::Unset } else { Value::Text(list.to_string()) },
};

/// The spellings of a unit, and how many of the smallest unit it is.
type Unit = (&'static [&'static str], u64);

/// Nobody who types "64 kB" for a stack means 64,000, so every prefix is binary.
const SIZE_UNITS: &[Unit] = &[
    (&["", "b", "byte", "bytes"], 1),
    (&["k", "ki", "kb", "kib"], 1 << 10),
    (&["m", "mi", "mb", "mib"], 1 << 20),
    (&["g", "gi", "gb", "gib"], 1 << 30),
];

const TIME_UNITS: &[Unit] = &[
    (&["ns", "nsec"], 1),
    (&["us", "µs", "μs", "usec"], 1_000),
    (&["ms", "msec"], 1_000_000),
    (&["", "s", "sec", "secs", "second", "seconds"], 1_000_000_000),
    (&["m", "min", "mins", "minute", "minutes"], 60_000_000_000),
    (&["h", "hr", "hour", "hours"], 3_600_000_000_000),
];

fn size(text: &str) -> Option<usize> {
    quantity(text, SIZE_UNITS)?.try_into().ok()
}

fn duration(text: &str) -> Option<Duration> {
    quantity(text, TIME_UNITS).map(Duration::from_nanos)
}

/// Reads a decimal number and a unit exactly, rounding up to a whole number of the smallest unit.
fn quantity(text: &str, units: &[Unit]) -> Option<u64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | '_'));
    let number = text[..text.len() - unit.len()].replace('_', "");
    let unit = unit.trim_start().to_ascii_lowercase();
    let &(_, scale) = units.iter().find(|(spellings, _)| spellings.contains(&&*unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    digits.checked_mul(scale.into())?.div_ceil(divisor).try_into().ok()
}

/// Any setting's value, for showing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A feature that is off, or a choice that is left open.
    Unset,
    /// A number of things.
    Count(usize),
    /// A size.
    Bytes(usize),
    /// A length of time.
    Time(Duration),
    /// A name, a list or a path.
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => out.write_str("-"),
            Self::Count(count) => count.fmt(out),
            Self::Bytes(bytes) => {
                let step = (bytes.trailing_zeros() as usize / 10).min(3);
                write!(out, "{} {}", bytes >> (10 * step), ["B", "KiB", "MiB", "GiB"][step])
            }
            Self::Time(time) => write!(out, "{time:?}"),
            Self::Text(text) => text.fmt(out),
        }
    }
}
