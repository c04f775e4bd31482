//! MPI's rules of matching, and Roving's for a receive that is dropped, by plain search. It makes no MPI call.

/// `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub comm: usize,
    pub source: Option<i32>,
    pub tag: Option<i32>,
}

impl Envelope {
    fn overlaps(self, other: Self) -> bool {
        let agree = |one: Option<i32>, other: Option<i32>| one.is_none() || other.is_none() || one == other;
        self.comm == other.comm && agree(self.source, other.source) && agree(self.tag, other.tag)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Recv,
    Irecv,
    RecvVec,
    Probe,
    TryProbe,
}

impl Kind {
    pub fn is_probe(self) -> bool {
        !matches!(self, Self::Recv | Self::Irecv)
    }

    pub fn takes(self) -> bool {
        !matches!(self, Self::Probe | Self::TryProbe)
    }
}

#[derive(Debug)]
pub struct Message {
    pub envelope: Envelope,
    pub length: usize,
    pub is_synchronous: bool,
    pub is_matched: bool,
    /// The first and the last of the receives that it has been given to.
    pub holders: Option<(usize, usize)>,
    /// Whether a receive is known to have matched it. One that is dropped may not have got that far.
    pub has_left_mpi: bool,
}

#[derive(Debug)]
pub struct Receive {
    pub wanted: Envelope,
    pub kind: Kind,
    /// What it is to get, until it is over.
    pub message: Option<usize>,
    is_over: bool,
}

impl Receive {
    pub fn is_waiting(&self) -> bool {
        !self.is_over && self.message.is_none()
    }
}

/// Both lists are in the order of starting.
#[derive(Default)]
pub struct Model {
    pub messages: Vec<Message>,
    pub receives: Vec<Receive>,
}

impl Model {
    pub fn add_message(&mut self, envelope: Envelope, length: usize, is_synchronous: bool) {
        let message =
            Message { envelope, length, is_synchronous, is_matched: false, holders: None, has_left_mpi: false };
        self.messages.push(message);
    }

    pub fn add_receive(&mut self, wanted: Envelope, kind: Kind) -> usize {
        self.receives.push(Receive { wanted, kind, message: None, is_over: false });
        self.receives.len() - 1
    }

    /// The messages that a new receive may get.
    pub fn candidates(&self, wanted: Envelope) -> Vec<usize> {
        let is_free = |&number: &usize| !self.messages[number].is_matched;
        let is_wanted = |&number: &usize| self.messages[number].envelope.overlaps(wanted);
        let free = Vec::from_iter((0..self.messages.len()).filter(is_free).filter(is_wanted));
        free.iter().copied().filter(|&number| !free.iter().any(|&other| self.must_precede(other, number))).collect()
    }

    /// For two unmatched messages that one receive accepts.
    fn must_precede(&self, one: usize, other: usize) -> bool {
        let (first, second) = (&self.messages[one], &self.messages[other]);
        let was_sent_earlier = one < other && first.envelope.source == second.envelope.source;
        match (first.holders, second.holders) {
            _ if was_sent_earlier && first.envelope == second.envelope => true,
            // Kept messages come before those that MPI holds, and in the order of their receives.
            (_, None) => was_sent_earlier || first.has_left_mpi,
            (Some((_, last)), Some((earliest, _))) => first.has_left_mpi && last < earliest,
            (None, Some(_)) => false,
        }
    }

    /// The earliest of the waiting probes, or of the waiting receives, that overlaps the envelope.
    pub fn first_waiting(&self, envelope: Envelope, is_probe: bool) -> Option<usize> {
        let is_it =
            |each: &Receive| each.is_waiting() && each.kind.is_probe() == is_probe && each.wanted.overlaps(envelope);
        self.receives.iter().position(is_it)
    }

    /// The receives that accept the envelope and have been given a message, each with that message's envelope.
    fn holders_that_accept(&self, envelope: Envelope) -> impl Iterator<Item = (usize, Envelope)> {
        let accepting = self.receives.iter().enumerate().filter(move |(_, receive)| receive.wanted.overlaps(envelope));
        accepting.filter_map(|(index, receive)| Some((index, self.messages[receive.message?].envelope)))
    }

    /// The receives that a new message could reach before their own, from another sender, does.
    pub fn races_with(&self, new: Envelope) -> Vec<usize> {
        self.holders_that_accept(new).filter(|(_, held)| held.source != new.source).map(|(index, _)| index).collect()
    }

    /// The receives for which it would depend on timing whether they inherit the message of this one, were it dropped:
    /// a blocking one may have returned, and messages that differ in their envelopes have no fixed order.
    pub fn doubtful_heirs(&self, dropped: usize) -> Vec<usize> {
        let Some(number) = self.receives[dropped].message else { return Vec::new() };
        let freed = self.messages[number].envelope;
        let heirs = self.holders_that_accept(freed).filter(|&(index, _)| index > dropped);
        heirs
            .filter(|&(index, held)| held != freed || self.receives[index].kind != Kind::Irecv)
            .map(|heir| heir.0)
            .collect()
    }

    pub fn assign(&mut self, index: usize, number: usize) {
        let message = &mut self.messages[number];
        let (first, last) = message.holders.unwrap_or((index, index));
        (message.is_matched, message.holders) = (true, Some((first.min(index), last.max(index))));
        self.receives[index].message = Some(number);
    }

    /// The receive has ended with this message.
    pub fn report(&mut self, index: usize, number: usize) {
        let receive = &mut self.receives[index];
        (receive.is_over, receive.message) = (true, None);
        self.messages[number].is_matched = receive.kind.takes();
    }

    /// Drops a receive that has no doubtful heirs. Each later one takes the message of the one before it, and this
    /// gives the message that is left over.
    pub fn withdraw(&mut self, dropped: usize) -> Option<usize> {
        self.receives[dropped].is_over = true;
        let mut freed = self.receives[dropped].message.take()?;
        let heirs = self.holders_that_accept(self.messages[freed].envelope).map(|(index, _)| index);
        for heir in Vec::from_iter(heirs.filter(|&index| index > dropped)) {
            let held = self.receives[heir].message.unwrap();
            self.assign(heir, freed);
            freed = held;
        }
        self.messages[freed].is_matched = false;
        Some(freed)
    }
}
