//! The passes that keep MPI from being finalised. The shipped file is compiled in here, since its crate needs an MPI.

#[path = "../../../mpi/src/gate/passes.rs"]
mod shipped;

use roving_loom_tests::{Kind, Plain, model, share};
use roving_pthread::Backoff;
use shipped::Passes;

fn closed() -> &'static Passes<2> {
    share(Passes { is_open: Default::default(), counts: Default::default() })
}

#[test]
fn a_call_is_refused_or_waited_for() {
    for places in [[0, 1], [0, 2]] {
        model(move || {
            let (passes, mpi) = (closed(), share(Plain::default()));
            mpi.set(1);
            passes.open();
            let call = move |place| passes.hold(place).map(|_pass| assert_eq!(mpi.get(), 1));
            let callers = places.map(|place| Kind::Thread.spawn(move || call(place)));
            passes.close();
            let mut backoff = Backoff::default();
            while !passes.is_vacant() {
                backoff.snooze();
            }
            mpi.set(0);
            callers.into_iter().for_each(|caller| _ = caller.join());
        });
    }
}

#[test]
fn a_call_that_is_let_in_sees_mpi_initialised() {
    model(|| {
        let (passes, mpi) = (closed(), share(Plain::default()));
        let holder = Kind::Thread.spawn(move || passes.hold(0).map(|_pass| assert_eq!(mpi.get(), 1)));
        let looker = Kind::Thread.spawn(move || passes.is_open().then(|| assert_eq!(mpi.get(), 1)));
        mpi.set(1);
        passes.open();
        let _ = (holder.join(), looker.join());
    });
}
