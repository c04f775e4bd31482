//! The error codes of `abt.h`, and their names.

use std::ffi::c_int;
use std::num::NonZero;

use roving_pthread::likely;

use super::Out;

/// What an entry point returns. Rust guarantees it the ABI of an `int` that is zero for `Ok`.
pub type Status = Result<(), Error>;

/// An error code. `Error::X` is C's `ABT_ERR_X`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Error(NonZero<c_int>);

macro_rules! errors {
    ($($name:ident = $code:literal,)*) => {
        impl Error {
            $(pub const $name: Self = Self(NonZero::new($code).unwrap());)*

            fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(concat!("ABT_ERR_", stringify!($name))),)*
                    _ => None,
                }
            }
        }
    };
}

errors! {
    UNINITIALIZED = 1,
    MEM = 2,
    OTHER = 3,
    INV_XSTREAM = 4,
    INV_XSTREAM_RANK = 5,
    INV_XSTREAM_BARRIER = 6,
    INV_SCHED = 7,
    INV_SCHED_KIND = 8,
    INV_SCHED_PREDEF = 9,
    INV_SCHED_TYPE = 10,
    INV_SCHED_CONFIG = 11,
    INV_POOL = 12,
    INV_POOL_KIND = 13,
    INV_POOL_ACCESS = 14,
    INV_UNIT = 15,
    INV_THREAD = 16,
    INV_THREAD_ATTR = 17,
    INV_TASK = 18,
    INV_KEY = 19,
    INV_MUTEX = 20,
    INV_MUTEX_ATTR = 21,
    INV_COND = 22,
    INV_RWLOCK = 23,
    INV_EVENTUAL = 24,
    INV_FUTURE = 25,
    INV_BARRIER = 26,
    INV_TIMER = 27,
    INV_QUERY_KIND = 28,
    XSTREAM = 29,
    XSTREAM_STATE = 30,
    XSTREAM_BARRIER = 31,
    SCHED = 32,
    SCHED_CONFIG = 33,
    POOL = 34,
    UNIT = 35,
    THREAD = 36,
    TASK = 37,
    KEY = 38,
    MUTEX = 39,
    MUTEX_LOCKED = 40,
    COND = 41,
    COND_TIMEDOUT = 42,
    RWLOCK = 43,
    EVENTUAL = 44,
    FUTURE = 45,
    BARRIER = 46,
    TIMER = 47,
    MIGRATION_TARGET = 48,
    MIGRATION_NA = 49,
    MISSING_JOIN = 50,
    FEATURE_NA = 51,
    INV_TOOL_CONTEXT = 52,
    INV_ARG = 53,
    SYS = 54,
    CPUID = 55,
    INV_POOL_CONFIG = 56,
    INV_POOL_USER_DEF = 57,
}

impl Error {
    /// Fails with this error unless `condition` holds.
    #[inline]
    pub fn unless(self, condition: bool) -> Status {
        if likely(condition) { Ok(()) } else { Err(self) }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_error_get_str(status: Status, text: Out<u8>, length: Out<usize>) -> Status {
    let name = status.map_or_else(Error::name, |()| Some("ABT_SUCCESS")).ok_or(Error::OTHER)?;
    if text.is_given() {
        text.fill(name.bytes().chain([0]))?;
    }
    length.set_if_given(name.len());
    Ok(())
}
