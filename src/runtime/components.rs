//! The choices that the runtime makes between its own components.

use roving_ult::{Guard, Switch};

use crate::component::{Choice, Family, Report};
use crate::{Error, Settings};

/// What a spawn creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Threads {
    Ult,
    Pthread,
}

/// The form in which the interposer makes a blocking collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collectives {
    /// As it is, on a service thread. It matches a rank that has no interposer.
    Offload,
    /// Its nonblocking twin, which matches only ranks that do the same.
    Nonblocking,
}

impl Collectives {
    /// Every rank must choose alike, so nothing that is local, such as the thread level, has a say.
    pub fn select(settings: &Settings) -> Result<Choice<Self>, Error> {
        Family::new("ROVING_COLLECTIVES")
            .register("offload", 50, |_| Ok(Self::Offload))
            .register("nonblocking", if settings.every_rank.value { 90 } else { 10 }, |_| Ok(Self::Nonblocking))
            .select(&settings.collectives.value)
    }
}

/// The winner of each family.
#[derive(Debug)]
pub struct Components {
    pub(super) threads: Threads,
    pub(super) guard: Guard,
    pub(super) switch: Switch,
    /// How every component fared, by family.
    pub reports: Vec<Report>,
}

impl Components {
    /// Probes the components that `settings` allow.
    pub fn select(settings: &Settings) -> Result<Self, Error> {
        let threads = Family::new("ROVING_THREADS")
            .register("ult", 50, |_| Ok(Threads::Ult))
            .register("pthread", 10, |_| Ok(Threads::Pthread))
            .select(&settings.threads.value)
            .map_err(|error| match settings.threads.value.to_string().parse::<usize>() {
                Ok(_) => Error::new(error.kind(), format!("{error}; the number of OS threads is ROVING_WORKERS")),
                Err(_) => error,
            })?;
        let guard = Family::new("ROVING_GUARD")
            .register("madvise", 50, |_| Guard::Madvise.probe().map(|()| Guard::Madvise))
            .register("mprotect", 10, |_| Guard::Mprotect.probe().map(|()| Guard::Mprotect))
            .select(&settings.guard.value)?;
        let switch = Family::new("ROVING_SWITCH")
            .register("jump", 50, |_| Switch::Jump.probe().map(|()| Switch::Jump))
            .register("corosensei", 10, |_| Switch::Corosensei.probe().map(|()| Switch::Corosensei))
            .select(&settings.switch.value)?;
        let reports = vec![threads.report, guard.report, switch.report, Collectives::select(settings)?.report];
        Ok(Self { threads: threads.value, guard: guard.value, switch: switch.value, reports })
    }
}
