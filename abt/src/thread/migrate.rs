//! Requests to move a unit to another pool, which take effect when it is next queued or picked.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roving_pthread::lock;

use super::{Role, Thread, request};
use crate::ffi::{Bool, Counted, Error, Handle, Out, Status, actions};
use crate::pool::Pool;
use crate::sched::Sched;
use crate::stream::{self, Stream};

pub type CallbackFn = extern "C" fn(Handle<Thread>, *mut c_void);
/// What is called once a unit has migrated, and its argument.
pub type Callback = (CallbackFn, *mut c_void);

#[derive(Default)]
pub(super) struct Migration {
    target: Option<Arc<Pool>>,
    pub callback: Option<Callback>,
}

impl Thread {
    /// Carries out the request. The caller has the right to run the unit.
    #[cold]
    pub(super) fn migrate(&self) {
        let mut extras = lock(self.extras());
        self.marks.requests.fetch_and(!request::MIGRATE, Relaxed);
        let (target, callback) = (extras.migration.target.take(), extras.migration.callback);
        drop(extras);
        // A pool that cannot make a unit leaves this one where it was.
        if let (Some(Ok(())), Some((callback, argument))) = (target.map(|pool| self.associate(&pool)), callback) {
            let _ban = roving_ult::no_suspend();
            callback(Handle::of(self), argument);
        }
    }

    fn check_migratable(&self) -> Status {
        Error::INV_THREAD.unless(self.is_migratable())
    }

    fn request_migration(&self, pool: &Pool) -> Status {
        self.check_migratable()?;
        Error::MIGRATION_TARGET.unless(!self.belongs_to(pool))?;
        let mut extras = lock(self.try_extras()?);
        extras.migration.target = Some(pool.share());
        self.marks.requests.fetch_or(request::MIGRATE, Relaxed);
        Ok(())
    }

    fn request_migration_to_sched(&self, sched: &Sched) -> Status {
        self.check_migratable()?;
        Error::MIGRATION_TARGET.unless(!sched.pools.iter().any(|pool| self.belongs_to(pool)))?;
        self.request_migration(sched.migration_pool().ok_or(Error::MIGRATION_TARGET)?)
    }
}

actions! {
    ABT_thread_migrate_to_pool(thread: Thread, to: Handle<Pool>) = thread.request_migration(to.get()?)?;
    ABT_thread_migrate_to_sched(thread: Thread, to: Handle<Sched>) = thread.request_migration_to_sched(to.get()?)?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_migrate_to_xstream(thread: Handle<Thread>, stream: Handle<Stream>) -> Status {
    thread.get()?.request_migration_to_sched(&stream.get()?.main_sched())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_migrate(thread: Handle<Thread>) -> Status {
    let thread = thread.get()?;
    thread.check_migratable()?;
    let mut candidates = stream::all().into_iter().filter(|stream| stream.takes_work() && !thread.stream.is(stream));
    Error::MIGRATION_NA.unless(candidates.any(|stream| thread.request_migration_to_sched(&stream.main_sched()).is_ok()))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_set_callback(
    thread: Handle<Thread>,
    callback: Option<CallbackFn>,
    argument: *mut c_void,
) -> Status {
    lock(thread.get()?.try_extras()?).migration.callback = callback.map(|callback| (callback, argument));
    Ok(())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_set_migratable(thread: Handle<Thread>, is_migratable: Bool) -> Status {
    let thread = thread.get()?;
    thread.is_migratable.store(is_migratable.into() && matches!(thread.role, Role::Ult | Role::Tasklet), Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_is_migratable(thread: Handle<Thread>, result: Out<Bool>) -> Status {
    result.set(thread.get()?.is_migratable().into())
}
