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
            .select(&settings.threads.value)?;
        let guard = Family::new("ROVING_GUARD")
            .register("madvise", 50, |_| Guard::Madvise.probe().map(|()| Guard::Madvise))
            .register("mprotect", 10, |_| Guard::Mprotect.probe().map(|()| Guard::Mprotect))
            .select(&settings.guard.value)?;
        let switch = Family::new("ROVING_SWITCH")
            .register("jump", 50, |_| Switch::Jump.probe().map(|()| Switch::Jump))
            .register("corosensei", 10, |_| Switch::Corosensei.probe().map(|()| Switch::Corosensei))
            .select(&settings.switch.value)?;

        let mut reports = Vec::new();
        Ok(Self {
            threads: record(threads, &mut reports),
            guard: record(guard, &mut reports),
            switch: record(switch, &mut reports),
            reports,
        })
    }
}

fn record<T>(choice: Choice<T>, reports: &mut Vec<Report>) -> T {
    reports.push(choice.report);
    choice.value
}
