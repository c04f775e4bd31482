//! The count of a worker's residents, which outlives the worker. Its crate keeps it private, so it is compiled in here.

#[path = "../../../ult/src/worker/residents.rs"]
mod shipped;

use roving_loom_tests::{Freeable, Handle, Kind, model};
use shipped::Residents;

#[test]
fn a_vacated_port_is_freed_only_after_its_last_resident_has_left() {
    model(|| {
        let residents = Freeable::new(Residents::default());
        residents.add(3);
        let adopters = [(); 2].map(|()| Kind::Thread.spawn(move || residents.depart()));
        residents.add(-1);
        let is_freed = residents.count() == 0;
        if is_freed {
            residents.free();
        }
        adopters.into_iter().for_each(Handle::join);
        assert!(is_freed || residents.count() == 0);
    });
}
