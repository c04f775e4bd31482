//! Binding streams to CPUs.
//!
//! A stream is bound only if the program or `ABT_SET_AFFINITY` asks. Otherwise every rank of an MPI job on one machine
//! would put its primary stream on the same CPU. A stream that is not bound has no CPU to report.

use std::ffi::c_int;
use std::io::ErrorKind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::affinity;
use roving_ult::ext::ExtraWorker;

use super::Stream;
use crate::ffi::{Error, Handle, Out, Status, non_negative};
use crate::runtime;

pub(super) struct Binding {
    thread: libc::pthread_t,
    is_bound: AtomicBool,
}

impl Binding {
    /// For a worker that we added, or else the calling thread.
    pub fn of(worker: Option<&ExtraWorker>) -> Self {
        // SAFETY: `pthread_self` has no preconditions.
        let thread = worker.map_or_else(|| unsafe { libc::pthread_self() }, ExtraWorker::os_thread);
        Self { thread, is_bound: false.into() }
    }

    /// No CPUs stands for those that the session began with.
    fn set(&self, cpus: &[usize]) -> Status {
        let chosen = if cpus.is_empty() { &runtime::globals()?.cpus } else { cpus };
        // SAFETY: the thread lives as long as the stream.
        let bound = unsafe { affinity::bind(self.thread, chosen) };
        bound.map_err(|error| if error.kind() == ErrorKind::InvalidInput { Error::CPUID } else { Error::SYS })?;
        self.is_bound.store(!cpus.is_empty(), Relaxed);
        Ok(())
    }

    /// The program may also have bound the thread behind our back.
    fn get(&self) -> Result<Vec<c_int>, Error> {
        let globals = runtime::globals()?;
        // SAFETY: as in `set`.
        let cpus = unsafe { affinity::cpus_of(self.thread) }.map_err(|_| Error::SYS)?;
        let is_bound = self.is_bound.load(Relaxed) || cpus != globals.cpus;
        Error::FEATURE_NA.unless(is_bound && globals.settings.affinity.is_some())?;
        Ok(cpus.into_iter().map(|cpu| cpu as c_int).collect())
    }
}

impl Stream {
    /// Binds it as `ABT_SET_AFFINITY` says for its rank, if that is set.
    pub(super) fn bind_by_rank(&self) {
        let Ok(globals) = runtime::globals() else { return };
        if let Some(affinity) = globals.settings.affinity.as_ref().filter(|_| globals.settings.binds_streams)
            && let Err(error) = self.binding.set(&affinity.cpus_of(self.rank() as usize, &globals.cpus))
        {
            runtime::report(error, format_args!("cannot bind stream {} as ABT_SET_AFFINITY asks", self.rank()));
        }
    }

    /// For a stream that the caller has just added: its thread must not keep a binding of the caller's stream.
    pub(super) fn bind_new(&self) {
        if Self::current().is_some_and(|creator| creator.binding.is_bound.load(Relaxed)) {
            let _ = self.binding.set(&[]);
        }
        self.bind_by_rank();
    }

    /// Gives a thread that was only lent to us the CPUs that it came with.
    pub(super) fn restore_binding(&self) {
        if self.is_borrowed && self.binding.is_bound.load(Relaxed) {
            let _ = self.binding.set(&[]);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_set_cpubind(stream: Handle<Stream>, cpu: c_int) -> Status {
    stream.get()?.binding.set(&[cpu as usize])
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_get_cpubind(stream: Handle<Stream>, cpu: Out<c_int>) -> Status {
    cpu.set(*stream.get()?.binding.get()?.first().ok_or(Error::CPUID)?)
}

/// An empty list undoes the binding.
#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_set_affinity(stream: Handle<Stream>, count: c_int, cpus: Out<c_int>) -> Status {
    let stream = stream.get()?;
    let cpus: Vec<_> = cpus.slice(non_negative(count)?)?.iter().map(|&cpu| cpu as usize).collect();
    stream.binding.set(&cpus)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_xstream_get_affinity(
    stream: Handle<Stream>,
    most: c_int,
    cpus: Out<c_int>,
    count: Out<c_int>,
) -> Status {
    let (stream, most) = (stream.get()?, non_negative(most)?);
    let bound = stream.binding.get()?;
    count.set_if_given(bound.len() as c_int);
    cpus.fill(bound.into_iter().take(most))
}
