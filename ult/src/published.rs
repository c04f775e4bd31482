//! The runtime in which threads that are not workers spawn.

use std::sync::{Arc, PoisonError, RwLock};

use roving_pthread::shim::per_execution;

/// A place for the one runtime of a kind that has been published.
pub(crate) struct Published<T>(RwLock<Option<Arc<T>>>);

impl<T: Send + Sync + 'static> Published<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(None))
    }

    #[inline(never)]
    pub fn get(&'static self) -> Option<Arc<T>> {
        per_execution(&self.0).read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&'static self, runtime: Option<Arc<T>>) {
        *per_execution(&self.0).write().unwrap_or_else(PoisonError::into_inner) = runtime;
    }

    /// Empties the place, unless another runtime has taken it.
    pub fn withdraw(&'static self, runtime: &Arc<T>) {
        let place = per_execution(&self.0);
        let mut place = place.write().unwrap_or_else(PoisonError::into_inner);
        place.take_if(|published| Arc::ptr_eq(published, runtime));
    }
}
