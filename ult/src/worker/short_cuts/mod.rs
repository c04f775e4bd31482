//! Short cuts for the commonest cases. Each either does all that the general path would, or declines having done nothing.

pub(crate) mod child;
mod hand_over;
pub(super) mod lane;
