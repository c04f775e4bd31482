//! The reader-writer lock with no data attached: a reader takes one permit, and a writer takes them all.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use roving_pthread::const_fn;

use crate::permits::{MAX as ALL, Permits};
use crate::wait::host::Identity;
use crate::wait::{WaitClass, WaitKind};

static READING: WaitKind = WaitKind::on_object("rwlock, to read", WaitClass::RwLock);
static WRITING: WaitKind = WaitKind::on_object("rwlock, to write", WaitClass::RwLock);

/// A reader-writer lock that guards no data and has no owner. It is valid when all zero, and needs no destructor.
///
/// The store that frees the lock is the last access to it, so the next holder may free its memory.
#[derive(Default)]
pub struct RawRwLock {
    permits: Permits<ALL>,
    /// The [`Identity`] of a blocking writer, for dumps. It is only a hint, so loom need not explore it.
    writer: AtomicUsize,
}

impl RawRwLock {
    const_fn! {
        /// An unlocked lock.
        pub fn new() -> Self {
            Self { permits: Permits::new(ALL), writer: AtomicUsize::new(0) }
        }
    }

    /// Locks for reading, unless the deadline comes first. Returns whether it did.
    #[inline]
    pub fn read_until(&self, deadline: Option<Instant>) -> bool {
        self.permits.take(1, || READING.with(self.details()), deadline)
    }

    /// Locks for reading if no writer holds the lock. Returns whether it did.
    #[inline]
    pub fn try_read(&self) -> bool {
        self.permits.try_take(1)
    }

    /// Locks for reading from an async task.
    pub async fn read_async(&self) {
        self.permits.take_async(1).await;
    }

    /// Locks for writing, unless the deadline comes first. Returns whether it did.
    #[inline]
    pub fn write_until(&self, deadline: Option<Instant>) -> bool {
        self.note_writer(self.permits.take(ALL, || WRITING.with(self.details()), deadline))
    }

    /// Locks for writing if nobody holds the lock. Returns whether it did.
    #[inline]
    pub fn try_write(&self) -> bool {
        self.note_writer(self.permits.try_take(ALL))
    }

    fn details(&self) -> [usize; 3] {
        [std::ptr::from_ref(self).addr(), self.writer.as_ptr().addr(), 0]
    }

    #[inline]
    fn note_writer(&self, locked: bool) -> bool {
        if locked {
            self.writer.store(Identity::of_caller().0, Relaxed);
        }
        locked
    }

    /// Locks for writing from an async task.
    pub async fn write_async(&self) {
        self.permits.take_async(ALL).await;
    }

    /// Whether anybody holds the lock at this instant.
    pub fn is_locked(&self) -> bool {
        self.permits.free() != ALL
    }

    /// Whether a writer holds the lock at this instant. A holder can tell from it which unlock is its own.
    pub fn is_locked_exclusive(&self) -> bool {
        self.permits.free() == 0
    }

    /// Ends one read.
    ///
    /// # Safety
    ///
    /// The caller must hold the lock for reading.
    #[inline]
    pub unsafe fn unlock_read(&self) {
        self.permits.give(1);
    }

    /// Ends a write.
    ///
    /// # Safety
    ///
    /// The caller must hold the lock for writing.
    #[inline]
    pub unsafe fn unlock_write(&self) {
        self.writer.store(0, Relaxed);
        self.permits.give(ALL);
    }

    /// Turns a write into a read, with no writer in between.
    ///
    /// # Safety
    ///
    /// The caller must hold the lock for writing.
    pub unsafe fn downgrade(&self) {
        self.writer.store(0, Relaxed);
        self.permits.give(ALL - 1);
    }
}
