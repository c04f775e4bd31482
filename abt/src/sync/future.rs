//! `ABT_future`: an event that happens once a number of values are in.

use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};

use roving_sync::Event;

use super::refuse_tasklet;
use crate::ffi::{Bool, Error, Handle, Kind, Out, Status, actions, object};
use crate::tool::{SyncKind, waiting_on};

type Callback = extern "C" fn(*mut *mut c_void);

struct Future {
    compartments: usize,
    /// It has room for all from the start. The lock is the OS's, because setting must not switch ULTs.
    values: Mutex<Vec<*mut c_void>>,
    filled: Option<Callback>,
    ready: Event,
}

object!(Future, Kind::Future, Error::INV_FUTURE, free: ABT_future_free);

impl Future {
    fn new(compartments: usize, filled: Option<Callback>) -> Result<Self, Error> {
        let (mut values, ready) = (Vec::new(), Event::new());
        values.try_reserve_exact(compartments).map_err(|_| Error::MEM)?;
        if compartments == 0 {
            ready.set();
        }
        Ok(Self { compartments, values: Mutex::new(values), filled, ready })
    }

    fn values(&self) -> MutexGuard<'_, Vec<*mut c_void>> {
        roving_pthread::lock(&self.values)
    }

    fn set(&self, value: *mut c_void) -> Status {
        let mut values = self.values();
        Error::FUTURE.unless(values.len() < self.compartments)?;
        values.push(value);
        if values.len() == self.compartments {
            let all = values.as_mut_ptr();
            drop(values);
            if let Some(filled) = self.filled {
                filled(all);
            }
            self.ready.set();
        }
        Ok(())
    }

    fn reset(&self) {
        if self.compartments == 0 {
            return;
        }
        let mut values = self.values();
        // The last setter is still at work, and would make the future ready after this reset.
        while values.len() == self.compartments && !self.ready.is_set() {
            drop(values);
            self.ready.wait();
            values = self.values();
        }
        values.clear();
        self.ready.reset();
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_future_create(compartments: u32, filled: Option<Callback>, created: Out<Handle<Future>>) -> Status {
    created.create(|| Future::new(compartments as usize, filled))
}

actions! {
    ABT_future_set(future: Future, value: *mut c_void) = future.set(value)?;
    ABT_future_reset(future: Future) = future.reset();
}

#[unsafe(no_mangle)]
extern "C" fn ABT_future_test(future: Handle<Future>, ready: Out<Bool>) -> Status {
    ready.set(future.get()?.ready.is_set().into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_future_wait(future: Handle<Future>) -> Status {
    let future = future.get()?;
    refuse_tasklet(Error::FUTURE)?;
    waiting_on(SyncKind::Future, future, || future.ready.wait());
    Ok(())
}
