//! Backtraces of ULTs, whatever they are doing.

mod prune;
mod running;
mod symbols;
mod unwind;

use std::collections::HashMap;
use std::rc::Rc;

use roving_ult::ext::{self, Ult};
use roving_ult::inspect::{self, Registers, WorkerView};

pub(super) use running::system_call_of;
use unwind::{Memory, Unwinder};

/// How often a stack that keeps changing is tried.
const ATTEMPTS: usize = 3;

/// The ULT that has asked for the backtraces, and stands still meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    id: usize,
    registers: Registers,
}

impl Caller {
    pub fn at(registers: Registers) -> Option<Self> {
        ext::with_current(|ult| Self { id: ult.id(), registers })
    }
}

#[derive(Clone)]
pub(super) struct Backtrace {
    /// The same for backtraces that read the same.
    pub number: usize,
    /// One frame to a line.
    pub text: Rc<str>,
}

/// Takes backtraces. Each address is looked up once, however many stacks hold it.
pub(super) struct Stacks {
    caller: Option<Caller>,
    unwinder: Unwinder,
    by_addresses: HashMap<Option<Vec<usize>>, Backtrace>,
    by_text: HashMap<Rc<str>, usize>,
    texts: Vec<Rc<str>>,
}

impl Stacks {
    pub fn new(caller: Option<Caller>) -> Self {
        let (by_addresses, by_text, texts) = Default::default();
        Self { caller, unwinder: Unwinder::default(), by_addresses, by_text, texts }
    }

    pub fn of(&mut self, ult: &Ult, running_on: Option<&WorkerView>) -> Backtrace {
        let addresses = self.addresses(ult, running_on);
        let backtrace = self.by_addresses.entry(addresses).or_insert_with_key(|addresses| {
            let text: Rc<str> =
                addresses.as_deref().map_or("(its stack could not be read)".into(), symbols::render).into();
            let number = *self.by_text.entry(text.clone()).or_insert(self.texts.len());
            self.texts.extend((number == self.texts.len()).then(|| text.clone()));
            Backtrace { number, text }
        });
        backtrace.clone()
    }

    pub fn text(&self, number: usize) -> &str {
        &self.texts[number]
    }

    fn addresses(&mut self, ult: &Ult, running_on: Option<&WorkerView>) -> Option<Vec<usize>> {
        if let Some(caller) = self.caller.filter(|caller| caller.id == ult.id()) {
            return Some(self.unwinder.walk(caller.registers, &mut Memory::live()));
        }
        if running_on.is_none() && ult.worker_number().is_none() {
            return Some(Vec::new());
        }
        (0..ATTEMPTS).find_map(|_| match inspect::saved_registers(ult) {
            Some(registers) => {
                let addresses = self.unwinder.walk(registers, &mut Memory::live());
                (inspect::saved_registers(ult) == Some(registers)).then_some(addresses)
            }
            None => running::addresses(&mut self.unwinder, ult.id()),
        })
    }
}
