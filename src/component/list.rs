//! The user's say in a choice of component.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind};

/// Which components of a family may be chosen, and any priorities that replace their own.
///
/// | Text | Meaning |
/// |---|---|
/// | `a,b` | Only these. Their order is no preference. |
/// | `^a,b` | Any but these. |
/// | `a=90` | `a` has priority 90. Such an entry can join either kind of list, and never excludes `a`. |
///
/// The default leaves the choice open.
///
/// ```
/// let list: roving::component::ComponentList = "^ TCP, ucx=90".parse()?;
/// assert_eq!(list.to_string(), "^tcp,ucx=90");
/// # Ok::<(), roving::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ComponentList {
    negated: bool,
    listed: BTreeSet<String>,
    priorities: BTreeMap<String, i32>,
}

impl ComponentList {
    pub(crate) const ACCEPTS: &str = "names to keep (a,b), names to exclude (^a,b), and priorities (a=90)";

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let mut list = Self { negated: text.starts_with('^'), ..Self::default() };
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            // `^a,^b` can only mean `^a,b`, whereas `a,^b` is refused below.
            // So is `^a=90`, which reads as if it excluded `a`, and would not.
            let entry = entry.strip_prefix('^').filter(|_| list.negated && !entry.contains('=')).unwrap_or(entry);
            match entry.split_once('=') {
                Some((name, priority)) => _ = list.priorities.insert(valid_name(name)?, priority.trim().parse().ok()?),
                None => _ = list.listed.insert(valid_name(entry)?),
            }
        }
        Some(list)
    }

    pub(super) fn allows(&self, name: &str) -> bool {
        if self.negated {
            !self.listed.contains(name)
        } else {
            self.listed.is_empty() || self.listed.contains(name) || self.priorities.contains_key(name)
        }
    }

    pub(super) fn priority_of(&self, name: &str) -> Option<i32> {
        self.priorities.get(name).copied()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.listed.iter().chain(self.priorities.keys()).map(String::as_str)
    }
}

/// The name without its spaces, if it is one that a list can hold.
pub(super) fn valid_name(text: &str) -> Option<String> {
    let name = text.trim();
    let valid = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    (valid && !name.is_empty()).then(|| name.to_owned())
}

impl FromStr for ComponentList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| {
            Error::new(
                ErrorKind::BadSetting,
                format!("a component list cannot be {text:?}: it accepts {}", Self::ACCEPTS),
            )
        })
    }
}

impl fmt::Display for ComponentList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let priorities = self.priorities.iter().map(|(name, priority)| format!("{name}={priority}"));
        let entries: Vec<_> = self.listed.iter().cloned().chain(priorities).collect();
        write!(out, "{}{}", if self.negated { "^" } else { "" }, entries.join(","))
    }
}
