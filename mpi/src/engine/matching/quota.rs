//! How many of a communicator's receives may be posted at once.
//!
//! A posted receive saves a probe and a copy, but MPI searches them from the oldest on. That costs little if they are
//! few, or if each message is for one of the oldest. A posted receive cannot be taken back, so the quota for such
//! orderly traffic is bounded too, and with it the cost of a change of order.

/// To test so many requests costs about as much as one probe.
const FEW: u32 = 8;
const MOST: u32 = 512;
/// What a receive that ends out of order takes off the score, to which any other adds one.
const PENALTY: u32 = 4;
/// Traffic counts as orderly above half of this score.
const BEST_SCORE: u32 = 64;

#[derive(Default)]
pub(super) struct Quota {
    /// How many receives have begun, how many of them are not over, and how many of those were posted at once.
    begun: u32,
    waiting: u32,
    posted: u32,
    score: u32,
    /// The most that have waited together since the traffic became orderly.
    orderly: u32,
}

impl Quota {
    /// Beside receives that are not posted, a few more that are would only lengthen every round and every search.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted < FEW + self.orderly && (self.orderly > 0 || self.waiting == self.posted)
    }

    /// Counts a receive, and returns its number.
    #[inline]
    pub fn begin(&mut self, is_posted: bool) -> u32 {
        self.posted += u32::from(is_posted);
        self.waiting += 1;
        self.begun = self.begun.wrapping_add(1);
        self.begun
    }

    #[inline]
    pub fn end(&mut self, number: u32, was_posted: bool) {
        // About so many that began before it are still waiting.
        let overtaken = self.waiting.saturating_sub(self.begun.wrapping_sub(number));
        let is_in_order = self.waiting <= MOST && overtaken <= FEW + self.waiting / 4;
        self.score = if is_in_order { BEST_SCORE.min(self.score + 1) } else { self.score.saturating_sub(PENALTY) };
        if self.score <= BEST_SCORE / 2 {
            self.orderly = 0;
        } else if is_in_order {
            self.orderly = self.orderly.max(self.waiting);
        }
        // The communicator may have been freed meanwhile, and its handle reused.
        self.waiting = self.waiting.saturating_sub(1);
        self.posted = self.posted.saturating_sub(was_posted.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of so many waiters are posted, once `pick` has chosen many times which of them, oldest first, ends.
    fn posted(quota: &mut Quota, waiters: usize, mut pick: impl FnMut() -> usize) -> u32 {
        let begin = |quota: &mut Quota| (quota.has_room(), quota.begin(quota.has_room()));
        let mut waiting = Vec::from_iter((0..waiters).map(|_| begin(quota)));
        for _ in 0..20 * waiters {
            let (was_posted, number) = waiting.remove(pick());
            quota.end(number, was_posted);
            waiting.push(begin(quota));
        }
        let posted = quota.posted;
        waiting.into_iter().for_each(|(was_posted, number)| quota.end(number, was_posted));
        posted
    }

    #[test]
    fn only_a_bounded_crowd_in_order_is_posted() {
        let mut state = 1_usize;
        let mut random =
            || (state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1), (state >> 40) % 400).1;
        assert_eq!(posted(&mut Quota::default(), 400, || 0), 400);
        assert_eq!(posted(&mut Quota::default(), 4000, || 0), 0);
        assert_eq!(posted(&mut Quota::default(), 400, || 399), FEW);
        assert!(posted(&mut Quota::default(), 400, &mut random) <= 2 * FEW);
    }

    #[test]
    fn the_quota_is_taken_back_when_the_order_changes() {
        let (mut quota, mut count) = (Quota::default(), 0_usize);
        posted(&mut quota, 400, || 0);
        assert!(posted(&mut quota, 400, || (count += 1, count * count % 397).1) <= 2 * FEW);
    }
}
