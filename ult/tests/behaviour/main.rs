//! The scheduler as its callers see it. Every test runs on each switch that works here.

mod alone;
mod belongings;
mod ext;
mod joining;
mod scheduling;
mod scoping;
mod stacks;
mod wakers;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use roving_ult::{Config, Scheduler, Switch};

const DEADLINE: Duration = Duration::from_secs(60);

/// Runs `test` as the primary ULT of a new scheduler, and fails if it or the shutdown hangs.
fn on_workers(workers: usize, test: fn(&Scheduler)) {
    on_each_switch(workers, move |config| test(&Scheduler::start(config).unwrap()));
}

/// Like [`on_workers`], for a test that starts and ends the scheduler itself.
fn on_each_switch(workers: usize, test: impl Fn(Config) + Copy + Send + 'static) {
    for switch in [Switch::Jump, Switch::Corosensei].into_iter().filter(|switch| switch.probe().is_ok()) {
        let (alive, ended) = channel::<()>();
        let primary = std::thread::spawn(move || {
            let _alive = alive;
            test(Config { workers, switch, ..Config::default() });
        });
        assert_ne!(ended.recv_timeout(DEADLINE), Err(RecvTimeoutError::Timeout), "hung on {switch:?}");
        assert!(primary.join().is_ok(), "failed on {switch:?}");
    }
}
