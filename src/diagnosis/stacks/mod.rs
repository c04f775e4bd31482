//! Backtraces of ULTs, whatever they are doing.
//!
//! Frames are shown only if they stood still while they were read. Most ULTs are suspended, and can be seen to have
//! stayed so. For the others, their worker has to stand still.

mod frame_pointer;
mod prune;
mod running;
mod symbols;
mod tables;
mod unwind;

use std::collections::HashMap;
use std::rc::Rc;

use roving_ult::ext::{self, Ult};
use roving_ult::inspect::{self, Frames, Occupants, Registers, WorkerView};

use running::Sampler;
pub(super) use running::system_call_of;
use unwind::{Memory, Unwinder, Walk};

/// How often a worker is sampled for one ULT. Each sample may find it in a switch, or in a stub with no unwind tables.
const ATTEMPTS: usize = 64;
/// How much of a stack is copied at first, and at most.
const DEPTHS: [usize; 2] = [16 << 10, 16 << 20];
/// After this many samples, the ULTs are a crowd, for which a sample each would take too long.
const CROWD: usize = 256;

/// The ULT that has asked for the backtraces, and stands still meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    id: usize,
    frames: Frames,
}

impl Caller {
    pub fn at(registers: Registers) -> Option<Self> {
        let id = ext::with_current(|ult| ult.id())?;
        let frames = Occupants::here().and_then(|occupants| occupants.read(id, registers, |frames| frames));
        Some(Self { id, frames: frames.unwrap_or(Frames { registers, top: None }) })
    }
}

#[derive(Clone)]
pub(super) struct Backtrace {
    /// The same for backtraces that read the same.
    pub number: usize,
    /// One frame to a line.
    pub text: Rc<str>,
    /// The frame from which the program has called Roving.
    pub caller: Option<Rc<str>>,
}

/// Takes backtraces. Each address is looked up once, however many stacks hold it.
pub(super) struct Stacks {
    caller: Option<Caller>,
    unwinder: Unwinder,
    sampler: Sampler,
    samples: usize,
    by_walk: HashMap<Option<Walk>, Backtrace>,
    by_text: HashMap<Rc<str>, usize>,
}

impl Stacks {
    pub fn new(caller: Option<Caller>) -> Self {
        let (unwinder, sampler, by_walk, by_text) = Default::default();
        Self { caller, unwinder, sampler, samples: 0, by_walk, by_text }
    }

    pub fn of(&mut self, ult: &Ult, running_on: Option<&WorkerView>) -> Backtrace {
        let walk = self.walk(ult, running_on);
        let backtrace = self.by_walk.entry(walk).or_insert_with_key(|walk| {
            let (mut text, caller) = walk.as_ref().map(|walk| symbols::render(&walk.addresses)).unwrap_or_default();
            match walk {
                None => text += "(its stack could not be read)",
                Some(Walk { is_whole: false, .. }) => text += "(the rest of its stack could not be read)",
                Some(_) => {}
            }
            let (text, next) = (Rc::<str>::from(text), self.by_text.len());
            Backtrace { number: *self.by_text.entry(text.clone()).or_insert(next), text, caller: caller.map(Rc::from) }
        });
        backtrace.clone()
    }

    fn walk(&mut self, ult: &Ult, running_on: Option<&WorkerView>) -> Option<Walk> {
        if let Some(caller) = self.caller.filter(|caller| caller.id == ult.id()) {
            return Some(self.unwinder.walk(caller.frames, &mut Memory::live()));
        }
        let worker = || ult.worker_number().or(running_on.map(|worker| worker.number));
        if worker().is_none() {
            return Some(Walk { addresses: Vec::new(), is_whole: true });
        }
        let (mut depth, mut best) = (DEPTHS[0], None);
        for _ in 0..ATTEMPTS {
            let walk = match self.walk_suspended(ult) {
                Some(walk) => Some((walk, true)),
                None => self.walk_sample(ult, worker()?, &mut depth).map(|walk| (walk, false)),
            };
            // Its stack may have been somebody else's by then.
            if ult.is_done() {
                break;
            }
            match walk {
                Some((walk, is_final)) if is_final || walk.is_whole => return Some(walk),
                Some((part, _)) => best = Some(part),
                None => {}
            }
        }
        best
    }

    fn walk_suspended(&mut self, ult: &Ult) -> Option<Walk> {
        let (walk, is_sure) = inspect::read_suspended(ult, |frames| self.unwinder.walk(frames, &mut Memory::live()))?;
        // A torn stack would have to match another ULT's true one in every address.
        let walk = Some(walk);
        if is_sure || self.samples > CROWD && self.by_walk.contains_key(&walk) { walk } else { None }
    }

    /// Raises `depth` if the stack is deeper.
    fn walk_sample(&mut self, ult: &Ult, worker: usize, depth: &mut usize) -> Option<Walk> {
        self.samples += 1;
        let (frames, bytes) = self.sampler.sample(ult.id(), worker, *depth)?;
        if bytes.len() == *depth {
            *depth = DEPTHS[1].min(*depth * 4);
        }
        Some(self.unwinder.walk(frames, &mut Memory::copied(frames.registers.sp, bytes)))
    }
}
