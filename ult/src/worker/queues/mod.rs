//! Where ULTs wait for their worker, or for their time.

#[cfg_attr(any(roving_loom, all(loom, feature = "loom")), path = "deque_model.rs")]
pub(super) mod deque;
pub(super) mod fifo;
pub(super) mod inbox;
pub(super) mod timers;
