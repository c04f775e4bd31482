//! `ABT_rwlock`.
//!
//! In Argobots a reader never waits for a writer that is itself waiting. Programs rely on that, and writers starve by it.
//! Here a new reader queues behind a waiting writer, with two exceptions:
//!
//! - A reader that holds the lock already goes ahead.
//! - One that holds the lock may be waiting for the newcomer, which we cannot see. So readers are held back for a time,
//!   and then let in for a time. The times double until a writer gets in.

use std::cell::RefCell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use roving_sync::RawRwLock;

use super::refuse_tasklet;
use crate::ffi::{Error, Handle, Kind, Out, Status, actions, object};
use crate::reserve;
use crate::tool::{SyncKind, waiting_on};

/// For how long readers are first held back.
const FIRST_SPAN: Duration = Duration::from_millis(1);
/// How many of its latest locks a reader remembers. The count for one that somebody else unlocks never falls.
const MOST_LOCKS: usize = 16;

roving_ult::ult_local! {
    /// The address of each lock that the caller is reading under, and how many times.
    static READS: RefCell<Vec<(usize, usize)>> = RefCell::default();
}

#[repr(C)]
struct RwLock {
    /// First, so that a dump names the lock by its handle.
    raw: RawRwLock,
    made: Instant,
    /// The nanoseconds from `made` to when a reader was first held back for the writers that are waiting, or zero.
    held_back_since: AtomicU64,
    writers: AtomicUsize,
}

object!(RwLock, Kind::Rwlock, Error::INV_RWLOCK, free: ABT_rwlock_free);

impl RwLock {
    fn read(&self) {
        if self.count_read(1) > 0 && self.raw.try_read() {
            return;
        }
        // With a deadline that has passed, it only tries.
        if !self.raw.read_until(Some(self.made)) {
            self.read_behind_writer();
        }
    }

    #[cold]
    fn read_behind_writer(&self) {
        let now = self.made.elapsed().as_nanos() as u64;
        let since = self.held_back_since.compare_exchange(0, now, Relaxed, Relaxed).err().unwrap_or(now);
        let since = self.made + Duration::from_nanos(since);
        let (mut end, mut may_go_ahead) = (FIRST_SPAN, false);
        loop {
            while end <= since.elapsed() {
                (end, may_go_ahead) = (end * 2, !may_go_ahead);
            }
            if may_go_ahead && self.raw.try_read() || self.raw.read_until(Some(since + end)) {
                return;
            }
        }
    }

    fn write(&self) {
        if self.writers.fetch_add(1, Relaxed) == 0 {
            self.held_back_since.store(0, Relaxed);
        }
        self.raw.write_until(None);
        self.writers.fetch_sub(1, Relaxed);
        self.held_back_since.store(0, Relaxed);
    }

    /// Changes the caller's count of its reads, and returns the earlier one. Anybody may end another's read.
    fn count_read(&self, change: isize) -> usize {
        if reserve::check().is_err() {
            return 0;
        }
        let address = ptr::from_ref(self).addr();
        READS.with_borrow_mut(|reads| {
            let place = reads.iter().rposition(|&(lock, _)| lock == address);
            let earlier = place.map_or(0, |place| reads.remove(place).1);
            if let Some(count @ 1..) = earlier.checked_add_signed(change) {
                if reads.len() == MOST_LOCKS {
                    reads.remove(0);
                }
                reads.push((address, count));
            }
            earlier
        })
    }
}

fn acquire(lock: &RwLock, how: impl FnOnce(&RwLock)) -> Status {
    refuse_tasklet(Error::RWLOCK)?;
    waiting_on(SyncKind::RwLock, lock, || how(lock));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_create(created: Out<Handle<RwLock>>) -> Status {
    created.create(|| {
        Ok(RwLock { raw: RawRwLock::new(), made: Instant::now(), held_back_since: 0.into(), writers: 0.into() })
    })
}

actions! {
    ABT_rwlock_rdlock(lock: RwLock) = acquire(lock, RwLock::read)?;
    ABT_rwlock_wrlock(lock: RwLock) = acquire(lock, RwLock::write)?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_rwlock_unlock(lock: Handle<RwLock>) -> Status {
    let lock = lock.get()?;
    if lock.raw.is_locked_exclusive() {
        // SAFETY: it is held so, and the C caller answers for being the holder.
        unsafe { lock.raw.unlock_write() };
        return Ok(());
    }
    Error::RWLOCK.unless(lock.raw.is_locked())?;
    lock.count_read(-1);
    // SAFETY: as above.
    unsafe { lock.raw.unlock_read() };
    Ok(())
}
