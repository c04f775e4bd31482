//! Choosing one of several implementations, by priority and never by order.
//!
//! Every component that the user's list allows is asked, independently, whether it is usable. The highest priority
//! wins, and a tie goes to the name that sorts first. What the losers built is dropped, which is how they finalise.
//!
//! ```
//! use roving::component::Family;
//!
//! let choice = Family::new("APP_TRANSPORT")
//!     .register("tcp", 10, |_| Ok("a socket"))
//!     .register("verbs", 50, |_| Err("there is no adapter".into()))
//!     .register("shm", 20, |priority| {
//!         *priority += 40; // Every peer turned out to be on this node.
//!         Ok("a segment")
//!     })
//!     .select(&"^tcp".parse()?)?;
//! assert_eq!((choice.report.winner(), choice.value), ("shm", "a segment"));
//! # Ok::<(), roving::Error>(())
//! ```

mod list;

use std::collections::BTreeMap;
use std::fmt;

pub use list::ComponentList;

use crate::{Error, ErrorKind};

type Probe<'a, T> = Box<dyn FnOnce(&mut i32) -> Result<T, String> + 'a>;

/// Components that do the same job, of which one is wanted.
pub struct Family<'a, T> {
    setting: &'static str,
    /// Sorted by name, so that nothing can depend on the order of registration.
    components: BTreeMap<&'static str, (i32, Probe<'a, T>)>,
}

impl<'a, T> Family<'a, T> {
    /// An empty family. Its errors name `setting`, from which the user's list comes.
    pub fn new(setting: &'static str) -> Self {
        Self { setting, components: BTreeMap::new() }
    }

    /// Adds a component. `probe` initialises it or says why it is unusable, and may change `priority` by what it finds.
    ///
    /// # Panics
    ///
    /// If the name is taken, or is not made of lower-case letters, digits, `_` and `-`.
    #[must_use]
    pub fn register(
        mut self,
        name: &'static str,
        priority: i32,
        probe: impl FnOnce(&mut i32) -> Result<T, String> + 'a,
    ) -> Self {
        assert!(list::valid_name(name).as_deref() == Some(name), "a list could not name the component {name:?}");
        let earlier = self.components.insert(name, (priority, Box::new(probe)));
        assert!(earlier.is_none(), "{} has two components named {name}", self.setting);
        self
    }

    /// Chooses among the components that `list` allows. The others are not probed.
    ///
    /// Fails if the list has an unknown name, or if nothing is left, with each component's reason.
    pub fn select(self, list: &ComponentList) -> Result<Choice<T>, Error> {
        self.check_names(list)?;
        let setting = self.setting;
        let mut candidates = Vec::new();
        let mut usable = Vec::new();
        for (name, (mut priority, probe)) in self.components {
            let outcome = match list.allows(name).then(|| probe(&mut priority)) {
                None => Outcome::Excluded,
                Some(Err(reason)) => Outcome::Unusable(reason),
                Some(Ok(value)) => {
                    usable.push((candidates.len(), value));
                    Outcome::Won
                }
            };
            candidates.push(Candidate { name, priority: list.priority_of(name).unwrap_or(priority), outcome });
        }
        let rank = |&(index, _): &(usize, T)| std::cmp::Reverse(candidates[index].priority);
        // The sort is stable, so names still break ties.
        usable.sort_by_key(rank);
        let mut usable = usable.into_iter();
        let Some((best, value)) = usable.next() else {
            let reasons: Vec<_> = candidates.iter().map(|each| format!("{} is {}", each.name, each.outcome)).collect();
            return Err(Error::new(
                ErrorKind::NoComponent,
                format!("{setting} has no usable component: {}", reasons.join("; ")),
            ));
        };
        let Candidate { name: winner, priority, .. } = candidates[best];
        for (index, _finalised) in usable {
            let loser = &mut candidates[index];
            loser.outcome =
                if loser.priority == priority { Outcome::LostTie(winner) } else { Outcome::Outranked(winner) };
        }
        Ok(Choice { value, report: Report { setting, winner, candidates } })
    }

    fn check_names(&self, list: &ComponentList) -> Result<(), Error> {
        let Some(unknown) = list.names().find(|name| !self.components.contains_key(name)) else { return Ok(()) };
        let known: Vec<_> = self.components.keys().copied().collect();
        let message = format!("{} has no component {unknown:?}: it accepts {}", self.setting, known.join(", "));
        Err(Error::new(ErrorKind::BadSetting, message))
    }
}

impl<T> fmt::Debug for Family<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Family").field(&self.setting).field(&self.components.keys()).finish()
    }
}

/// The result of a selection.
#[derive(Debug)]
#[non_exhaustive]
pub struct Choice<T> {
    /// What the winner's probe built.
    pub value: T,
    /// How each component fared.
    pub report: Report,
}

/// How each component of a family fared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    setting: &'static str,
    winner: &'static str,
    candidates: Vec<Candidate>,
}

impl Report {
    /// The name of the family's setting.
    pub fn setting(&self) -> &'static str {
        self.setting
    }

    /// The name of the chosen component.
    pub fn winner(&self) -> &'static str {
        self.winner
    }

    /// Every component, in order of name.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }
}

/// One component in a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name.
    pub name: &'static str,
    /// The priority that counted: the user's, or else its own.
    pub priority: i32,
    /// Why it won or lost.
    pub outcome: Outcome,
}

/// Why a component won or lost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// No usable component ranks above it.
    Won,
    /// The named winner has a higher priority.
    Outranked(&'static str),
    /// The named winner has the same priority, and sorts first.
    LostTie(&'static str),
    /// The user's list leaves it out.
    Excluded,
    /// Its probe failed, for this reason.
    Unusable(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Won => out.write_str("chosen: no usable component ranks higher"),
            Self::Outranked(winner) => write!(out, "outranked by {winner}"),
            Self::LostTie(winner) => write!(out, "level with {winner}, whose name sorts first"),
            Self::Excluded => out.write_str("excluded by the setting"),
            Self::Unusable(reason) => write!(out, "unusable: {reason}"),
        }
    }
}
