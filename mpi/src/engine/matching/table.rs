//! Waiters by envelope, each envelope's in the order of their arrival. Every operation on one takes constant time.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Envelope;

/// Where a waiter is, for as long as it is in the table.
pub(crate) type Place = u32;

pub(crate) struct Table<T> {
    /// The first waiter of each envelope. Its others follow in a ring.
    firsts: FxHashMap<Envelope, Place>,
    nodes: Vec<Node<T>>,
    free: Vec<Place>,
    /// How many waiters have each shape of envelope.
    shapes: [usize; 4],
    /// How many name each source, and each tag. It is kept only once a receive with one wildcard has asked.
    halves: Option<FxHashMap<Envelope, isize>>,
    arrivals: u64,
}

struct Node<T> {
    waiter: Option<T>,
    wanted: Envelope,
    arrival: u64,
    previous: Place,
    next: Place,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (firsts, nodes, free) = Default::default();
        Self { firsts, nodes, free, shapes: [0; 4], halves: None, arrivals: 0 }
    }
}

impl<T> Table<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.firsts.is_empty()
    }

    #[inline]
    fn node(&mut self, place: Place) -> &mut Node<T> {
        &mut self.nodes[place as usize]
    }

    #[inline]
    pub fn get(&self, place: Place) -> Option<&T> {
        self.nodes.get(place as usize)?.waiter.as_ref()
    }

    #[inline]
    pub fn wanted(&self, place: Place) -> Envelope {
        self.nodes[place as usize].wanted
    }

    #[inline]
    pub fn push(&mut self, wanted: Envelope, waiter: T) -> Place {
        let place = self.free.pop().unwrap_or(self.nodes.len() as Place);
        self.arrivals += 1;
        self.shapes[wanted.shape()] += 1;
        self.count_halves(wanted, 1);
        let mut node = Node { waiter: Some(waiter), wanted, arrival: self.arrivals, previous: place, next: place };
        let first = *self.firsts.entry(wanted).or_insert(place);
        if first != place {
            (node.previous, node.next) = (std::mem::replace(&mut self.node(first).previous, place), first);
            self.node(node.previous).next = place;
        }
        match self.nodes.get_mut(place as usize) {
            Some(vacant) => *vacant = node,
            None => self.nodes.push(node),
        }
        place
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> T {
        let &mut Node { wanted, previous, next, ref mut waiter, .. } = self.node(place);
        let waiter = waiter.take().expect("only a waiter that is in the table is removed");
        self.node(previous).next = next;
        self.node(next).previous = previous;
        match self.firsts.entry(wanted) {
            Entry::Occupied(first) if next == place => _ = first.remove(),
            Entry::Occupied(mut first) if *first.get() == place => _ = first.insert(next),
            _ => {}
        }
        self.shapes[wanted.shape()] -= 1;
        self.count_halves(wanted, -1);
        self.free.push(place);
        if self.is_empty() {
            // Or a crowd that has left would lengthen every later walk.
            self.nodes.clear();
            self.free.clear();
            self.halves = None;
        }
        waiter
    }

    /// The earliest waiter that accepts a message.
    #[inline]
    pub fn earliest(&self, message: Envelope) -> Option<Place> {
        let mut earliest: Option<Place> = None;
        for shape in self.shapes_in_use() {
            if let Some(&first) = self.firsts.get(&message.widened(shape))
                && earliest.is_none_or(|other| self.nodes[first as usize].arrival < self.nodes[other as usize].arrival)
            {
                earliest = Some(first);
            }
        }
        earliest
    }

    /// Whether some waiter accepts a message that `other` does.
    pub fn overlaps(&mut self, other: Envelope) -> bool {
        if other.shape() == 0 {
            return self.earliest(other).is_some();
        } else if self.shapes_in_use().any(|shape| shape | other.shape() == 3) {
            return true;
        }
        if self.halves.is_none() {
            self.halves = Some(FxHashMap::default());
            self.in_order().into_iter().for_each(|place| self.count_halves(self.wanted(place), 1));
        }
        self.halves.as_ref().is_some_and(|halves| halves.contains_key(&other))
    }

    #[inline]
    fn count_halves(&mut self, wanted: Envelope, change: isize) {
        let Some(halves) = &mut self.halves else { return };
        for half in [wanted.widened(1), wanted.widened(2)] {
            let count = halves.entry(half).or_default();
            *count += change;
            if *count == 0 {
                halves.remove(&half);
            }
        }
    }

    #[inline]
    fn shapes_in_use(&self) -> impl Iterator<Item = usize> {
        (0..4).filter(|&shape| self.shapes[shape] > 0)
    }

    /// How many distinct envelopes are waited for.
    pub fn envelope_count(&self) -> usize {
        self.firsts.len()
    }

    /// Moves `cursor` past the next envelope's first waiter, unless there is none before the end.
    pub fn next_envelope(&self, cursor: &mut Place) -> Option<Envelope> {
        loop {
            let (place, node) = (*cursor, self.nodes.get(*cursor as usize)?);
            *cursor += 1;
            if node.waiter.is_some() && self.firsts[&node.wanted] == place {
                return Some(node.wanted);
            }
        }
    }

    /// Every waiter, in the order of arrival.
    pub fn in_order(&self) -> Vec<Place> {
        let mut places = Vec::from_iter((0..self.nodes.len() as Place).filter(|&place| self.get(place).is_some()));
        places.sort_unstable_by_key(|&place| self.nodes[place as usize].arrival);
        places
    }
}
