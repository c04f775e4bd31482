//! Descriptions of objects, for people to read.

use std::fmt::Display;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use roving_ult::ext::UltRef;
use roving_ult::inspect;

use crate::ffi::{Error, Handle, Status};
use crate::pool::{Pool, Storage};
use crate::sched::{Policy, Sched};
use crate::stream::{self, Stream};
use crate::thread::attr::Attr;
use crate::thread::{State, Thread};
use crate::{reserve, runtime};

/// A C stream, which is flushed when this is dropped.
pub(super) struct File(*mut libc::FILE);

impl File {
    pub fn new(file: *mut libc::FILE) -> Result<Self, Error> {
        Error::INV_ARG.unless(!file.is_null()).map(|()| Self(file))
    }

    pub fn stdout() -> Self {
        unsafe extern "C" {
            static stdout: *mut libc::FILE;
        }
        // SAFETY: the C library initialises it before any of our code runs.
        Self(unsafe { stdout })
    }

    pub fn line(&self, text: impl Display) {
        let line = format!("{text}\n");
        // SAFETY: the program gave us an open stream.
        unsafe { libc::fwrite(line.as_ptr().cast(), 1, line.len(), self.0) };
    }

    pub fn field(&self, name: &str, value: impl Display) {
        self.line(format_args!("  {name}: {value}"));
    }

    pub fn stream(&self, stream: &Stream) {
        self.line(format_args!("stream {:p}", ptr::from_ref(stream)));
        self.field("rank", stream.rank());
        self.field("primary", stream.is_primary);
        self.field("state", if stream.is_running() { "running" } else { "terminated" });
        self.field("main scheduler", format_args!("{:p}", stream.main_sched()));
    }

    fn sched(&self, sched: &Sched) {
        self.line(format_args!("scheduler {:p}", ptr::from_ref(sched)));
        match &sched.policy {
            Policy::Predefined(predefined) => self.field("kind", format_args!("{:?}", predefined.rule)),
            Policy::User(_) => self.field("kind", "user-defined"),
        }
        self.field("use", format_args!("{:?}", sched.usage()));
        self.field("automatic", sched.is_automatic);
        self.field("pools", sched.pools.len());
        sched.pools.iter().for_each(|pool| self.pool(pool));
    }

    pub fn pool(&self, pool: &Pool) {
        self.line(format_args!("pool {:p}", ptr::from_ref(pool)));
        self.field("id", pool.id);
        let kind = match pool.storage {
            Storage::Fifo => "first in, first out",
            Storage::WorkStealing => "work-stealing",
            Storage::User(_) => "user-defined",
        };
        self.field("kind", kind);
        self.field("access", format_args!("{:?}", pool.access));
        self.field("automatic", pool.is_automatic);
        self.field("schedulers", pool.scheds.load(Relaxed));
        if let Ok(size) = pool.size() {
            self.field("ready", size);
        }
        self.field("blocked", pool.queue.blocked());
    }

    pub fn thread(&self, thread: &Thread) {
        self.line(format_args!("unit {:p}", ptr::from_ref(thread)));
        self.field("id", thread.id());
        if let Some(name) = thread.ult().name() {
            self.field("name", name);
        }
        self.field("kind", format_args!("{:?}", thread.role));
        self.field("state", format_args!("{:?}", thread.state()));
        if let Some(reason) = thread.ult().reason() {
            self.field("waits for", reason);
        }
        if let Some(function) = thread.function() {
            self.field("function", format_args!("{function:p}"));
        }
        self.field("argument", format_args!("{:p}", thread.argument()));
        if let Some(pool) = thread.pool() {
            self.field("pool", format_args!("{pool:p}"));
        }
        if let Ok(stream) = thread.stream.handle().pointer() {
            self.field("stream", format_args!("{stream:p}"));
        }
        self.field("named", thread.is_named);
        self.field("migratable", thread.is_migratable());
        let stack = thread.stack();
        self.field("stack", format_args!("{} bytes at {:#x}", stack.size, stack.bottom));
    }

    fn stack(&self, thread: &Thread) {
        self.stacks(&[thread]);
    }

    /// Each unit, its backtrace, and the words on its stack.
    pub fn stacks(&self, threads: &[&Thread]) {
        let backtraces = match reserve::probe() {
            Ok(()) => roving::diagnosis::backtraces_of(&threads.iter().map(|thread| thread.ult()).collect::<Vec<_>>()),
            Err(_) => Err("there is no memory for a backtrace".to_owned()),
        };
        let wants_words = runtime::globals().is_ok_and(|globals| globals.settings.print_raw_stack);
        for (index, thread) in threads.iter().enumerate() {
            self.thread(thread);
            let Some(stack) = thread.readable_stack().filter(|_| thread.state() != State::Terminated) else {
                self.line("  no stack");
                continue;
            };
            for frame in backtraces.as_ref().map_or_else(|cause| cause, |all| &all[index]).lines() {
                self.line(format_args!("  {frame}"));
            }
            if wants_words {
                // What lies below a suspended unit's stack pointer is dead, and most of it has never been touched.
                let pointer = inspect::saved_registers(thread.ult()).map(|registers| registers.sp);
                self.words(pointer.filter(|pointer| stack.contains(pointer)).unwrap_or(stack.start)..stack.end);
            }
        }
    }

    /// The words that are not zero. Their unit may be running, or may end and give up its stack, so the kernel reads them.
    fn words(&self, bytes: Range<usize>) {
        const LINE: usize = 32;
        const PIECE: usize = 16 << 10;
        let (start, end) = (bytes.start - bytes.start % LINE, bytes.end - bytes.end % LINE);
        let mut piece = vec![0; PIECE.min(end - start)];
        for start in (start..end).step_by(PIECE) {
            let length = inspect::peek(start, &mut piece[..PIECE.min(end - start)]);
            for (address, line) in (start..).step_by(LINE).zip(piece[..length].as_chunks::<LINE>().0) {
                if *line != [0; LINE] {
                    let [a, b, c, d] = std::array::from_fn(|index| u64::from_ne_bytes(line.as_chunks().0[index]));
                    self.line(format_args!("  {address:016x}: {a:016x} {b:016x} {c:016x} {d:016x}"));
                }
            }
        }
    }

    fn stacks_in(&self, pool: &Pool) -> Status {
        self.pool(pool);
        // Another stream may run a unit to its end before it is printed.
        let mut units = Vec::new();
        pool.for_each(&mut |thread| units.extend(thread.optional().map(|thread| UltRef::to(thread.ult()))))?;
        self.stacks(&units.iter().filter_map(|ult| Thread::known(ult)).collect::<Vec<_>>());
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the program gave us an open stream.
        unsafe { libc::fflush(self.0) };
    }
}

macro_rules! printers {
    ($($name:ident($type:ty) = $method:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(file: *mut libc::FILE, object: Handle<$type>) -> Status {
            let object = object.get()?;
            File::new(file).map(|file| file.$method(object))
        }
    )*};
}

printers! {
    ABT_info_print_xstream(Stream) = stream;
    ABT_info_print_sched(Sched) = sched;
    ABT_info_print_pool(Pool) = pool;
    ABT_info_print_thread(Thread) = thread;
    ABT_info_print_thread_stack(Thread) = stack;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_print_task(file: *mut libc::FILE, task: Handle<Thread>) -> Status {
    Error::INV_TASK.unless(!task.is_null())?;
    ABT_info_print_thread(file, task)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_print_thread_attr(file: *mut libc::FILE, attr: Handle<Attr>) -> Status {
    let (attr, file) = (attr.get()?, File::new(file)?);
    file.line(format_args!("attributes {:p}", ptr::from_ref(attr)));
    let stack = attr.stack.get();
    file.field("stack", format_args!("{} bytes at {:#x}", stack.size, stack.bottom));
    file.field("migratable", attr.is_migratable.get());
    if let Some((callback, argument)) = attr.callback.get() {
        file.field("callback", format_args!("{callback:p}({argument:p})"));
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_print_thread_stacks_in_pool(file: *mut libc::FILE, pool: Handle<Pool>) -> Status {
    let pool = pool.get()?;
    reserve::probe()?;
    File::new(file)?.stacks_in(pool)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_info_print_all_xstreams(file: *mut libc::FILE) -> Status {
    runtime::check_initialized()?;
    let (file, streams) = (File::new(file)?, stream::all());
    file.line(format_args!("{} streams", streams.len()));
    streams.iter().for_each(|stream| file.stream(stream));
    Ok(())
}
