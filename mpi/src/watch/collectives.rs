//! Which collectives a rank has started on a communicator, and who is in one now.

use std::collections::VecDeque;
use std::mem::replace;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving::diagnosis::{self, Job};
use roving_sync::wait::host::caller_id;

use super::communicators::with_record;
use crate::raw;
use crate::reason::{Reason, number, root_of};

/// How many are remembered. A rank can run ahead of the others only through those that need not wait, as a root's may.
const REMEMBERED: usize = 32;

static IS_CHECKED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(super) struct History {
    count: u64,
    latest: VecDeque<Reason>,
    /// Who is in a collective: its id, its name and its call.
    occupant: Option<(usize, String, &'static str)>,
    has_overlapped: bool,
}

impl History {
    pub fn describe(&self) -> (u64, Vec<String>) {
        let describe = |call: &Reason| {
            // The form with large counts matches the other.
            let name = call.kind.name.trim_end_matches("_c");
            root_of(call.details).map_or(name.to_owned(), |root| format!("{name} with root {root}"))
        };
        (self.count, self.latest.iter().map(describe).collect())
    }
}

pub(super) fn set_checked(is_checked: bool) {
    IS_CHECKED.store(is_checked, Relaxed);
}

#[inline]
pub(super) fn is_checked() -> bool {
    IS_CHECKED.load(Relaxed)
}

/// Notes that this rank starts a collective.
#[inline]
pub fn note_collective(call: &Reason) {
    #[cold]
    fn note(mut call: Reason) {
        with_record(call.details[2], |record| {
            // The two groups of an intercommunicator name its root differently.
            if record.is_inter() {
                call.details[0] = 0;
            }
            let history = &mut record.history;
            if history.latest.len() == REMEMBERED {
                history.latest.pop_front();
            }
            history.latest.push_back(call);
            history.count += 1;
        });
    }
    if diagnosis::writes_reports() {
        note(*call);
    }
}

/// Under `ROVING_CHECK=collectives`, marks the communicator with this handle as the caller's, until it is dropped.
#[must_use = "the collective is over when this is dropped"]
pub struct Occupancy(Option<usize>);

impl Occupancy {
    /// Reports it, once for each communicator, if somebody else is in a collective there.
    #[inline]
    pub fn begin(call: &Reason) -> Self {
        if is_checked() && call.details[2] != number(raw::comm_self()) { Self::check(call) } else { Self(None) }
    }

    #[cold]
    fn check(call: &Reason) -> Self {
        static DUMP: Once = Once::new();

        let (id, handle, mut other) = (caller_id(), call.details[2], None);
        let kind = if roving::is_ult() { "ULT" } else { "thread" };
        let name = roving::current_name().map_or_else(|| format!("{kind} {id:#x}"), |name| format!("{kind} {name:?}"));
        let is_ours = with_record(handle, |record| {
            let History { occupant, has_overlapped, .. } = &mut record.history;
            other = occupant.clone().filter(|occupant| occupant.0 != id && !replace(has_overlapped, true));
            let is_free = occupant.is_none();
            occupant.get_or_insert_with(|| (id, name.clone(), call.kind.name));
            is_free
        });
        if let Some((_, occupant, its_call)) = other {
            Job::report_overlap(format!(
                "collectives overlap: {name} calls {call} while {occupant} is in {its_call} there"
            ));
            diagnosis::print(
                "other ranks may start them in another order, which mixes their results or hangs: give each ULT a \
                 duplicate of the communicator, or have them take turns",
            );
            DUMP.call_once(diagnosis::print_dump);
        }
        Self((is_ours == Some(true)).then_some(handle))
    }
}

impl Drop for Occupancy {
    #[inline]
    fn drop(&mut self) {
        if let Some(handle) = self.0 {
            with_record(handle, |record| record.history.occupant = None);
        }
    }
}
