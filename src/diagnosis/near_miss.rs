//! Finds the messages that lie unmatched while a receive waits for one that is almost the same.

use std::fmt::Write;
use std::time::Duration;

use roving_sync::wait::WaitClass;

use super::census::{Census, Waiting};
use super::job::{self, Envelope, Traffic};

/// The most that a report spells out.
const MAX_LISTED: usize = 8;

/// The one way in which a message differs from what a receive accepts, from the likeliest mistake on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Difference {
    Tag,
    Peer,
    Communicator,
}

pub(super) struct NearMiss<'a> {
    pub message: Envelope,
    pub difference: Difference,
    /// The receive that it comes nearest to, of so many that it misses in that way.
    pub wait: Waiting<'a>,
    pub receives: usize,
}

/// This rank's messages at one moment.
pub(super) struct Messages<'a> {
    pub traffic: Traffic,
    /// `None` if MPI could not be asked.
    pub unmatched: Option<Vec<Envelope>>,
    pub near_misses: Vec<NearMiss<'a>>,
    has_long_receives: bool,
}

impl<'a> Messages<'a> {
    /// Compares them with the receives that have waited for `long`.
    pub fn probe(census: &'a Census, long: Duration) -> Self {
        let receives =
            census.waits().flat_map(Waiting::split).filter(|wait| wait.reason.kind.class == WaitClass::Receive);
        let receives = Vec::from_iter(receives.map(|wait| (Envelope::of(wait.reason.details), wait)));
        let stuck = Vec::from_iter(receives.iter().filter(|(_, wait)| wait.age >= long));
        let mut unmatched = job::probe(stuck.iter().map(|(wanted, _)| *wanted).collect());
        // Some are only about to be delivered.
        if let Some(unmatched) = &mut unmatched {
            unmatched.retain(|message| !receives.iter().any(|(wanted, _)| accepts(*wanted, *message) == [true; 3]));
        }
        let traffic = job::traffic();
        let nearest = |&message: &Envelope| {
            let misses = stuck.iter().filter_map(|&&(wanted, wait)| {
                let difference = match accepts(wanted, message) {
                    [true, true, false] => Difference::Tag,
                    [true, false, true] => Difference::Peer,
                    [false, _, true] if wanted.tag >= 0 && has_same_source(&traffic, wanted, message) => {
                        Difference::Communicator
                    }
                    _ => return None,
                };
                // One that takes any source is likely to be a listener, which rightly waits for ever.
                Some((difference, (wanted.peer < 0, wanted.tag.abs_diff(message.tag)), wait))
            });
            let (difference, _, wait) =
                misses.clone().min_by_key(|&(difference, distance, _)| (difference, distance))?;
            Some(NearMiss { message, difference, wait, receives: misses.filter(|miss| miss.0 == difference).count() })
        };
        let near_misses = unmatched.iter().flatten().filter_map(nearest).collect();
        Self { traffic, unmatched, near_misses, has_long_receives: !stuck.is_empty() }
    }

    pub fn describe(&self, out: &mut String) {
        let name = |comm| self.traffic.communicators.get(&comm).map_or("a freed communicator", |comm| &comm.name);
        for NearMiss { message, difference, wait, receives } in self.near_misses.iter().take(MAX_LISTED) {
            let wanted = Envelope::of(wait.reason.details);
            let [tag, source] = [("tag", wanted.tag), ("rank", wanted.peer)]
                .map(|(noun, value)| if value < 0 { format!("any {noun}") } else { format!("{noun} {value}") });
            let (comm, who, Envelope { peer, tag: its_tag, .. }) = (name(wanted.comm), wait.who, message);
            let _ = write!(out, "near miss on {comm}: {who} waits for {tag} from {source}; ");
            let _ = write!(out, "a message with tag {its_tag} from rank {peer} is unmatched");
            if *difference == Difference::Communicator {
                let _ = write!(out, " on {}", name(message.comm));
            }
            let _ = if *receives > 1 { writeln!(out, " (the nearest of {receives} receives)") } else { writeln!(out) };
        }
        if let Some(more @ 1..) = self.near_misses.len().checked_sub(MAX_LISTED) {
            let _ = writeln!(out, "near misses: {more} more");
        }
        if self.unmatched.is_none() && self.has_long_receives {
            out.push_str("near misses are not known: no thread that may call MPI was free to look\n");
        }
    }
}

/// Whether a receive accepts a message's communicator, its source and its tag.
fn accepts(wanted: Envelope, message: Envelope) -> [bool; 3] {
    let fits = |wanted, given| wanted < 0 || wanted == given;
    [wanted.comm == message.comm, fits(wanted.peer, message.peer), fits(wanted.tag, message.tag)]
}

/// Where the members of their communicators are not known, the two are taken to have the same.
fn has_same_source(traffic: &Traffic, wanted: Envelope, message: Envelope) -> bool {
    match (traffic.world_rank(wanted), traffic.world_rank(message)) {
        (Some(awaited), Some(sender)) => awaited == sender,
        _ => accepts(wanted, message)[1],
    }
}
