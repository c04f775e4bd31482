//! The entry points that read and set the properties of any unit.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::{Function, Role, Thread};
use crate::caller;
use crate::ffi::{Bool, Handle, Out, Status, actions, getters};
use crate::pool::{Pool, Unit};
use crate::stream::{self, Stream};

impl Thread {
    /// Where it last ran. A Rust program's ULT has run on a stream if anybody has asked for that of its worker.
    pub fn last_stream(&self) -> Handle<Stream> {
        if !self.is_native() {
            return self.stream.handle();
        }
        let own = caller::known().filter(|caller| std::ptr::eq(*caller, self)).and_then(|_| caller::stream().ok());
        let of_worker =
            || stream::all().into_iter().find(|stream| Some(stream.worker.number()) == self.0.worker_number());
        own.map_or_else(|| Handle::maybe(of_worker().as_deref()), Handle::of)
    }

    /// Its pool. One that has none goes by its stream's first.
    fn last_pool(&self) -> Handle<Pool> {
        let of_stream = || self.last_stream().optional().map_or(Handle::NULL, Stream::first_pool);
        self.pool().map_or_else(of_stream, Handle::of)
    }
}

getters! {
    pub ABT_thread_get_last_xstream(thread: Thread) -> Handle<Stream> = thread.last_stream();
    ABT_thread_get_state(thread: Thread) -> c_int = thread.state() as c_int;
    pub ABT_thread_get_last_pool(thread: Thread) -> Handle<Pool> = thread.last_pool();
    pub ABT_thread_get_last_pool_id(thread: Thread) -> c_int = thread.last_pool().optional().map_or(-1, |pool| pool.id);
    pub ABT_thread_get_unit(thread: Thread) -> Unit = thread.unit();
    pub ABT_thread_is_primary(thread: Thread) -> Bool = (thread.role == Role::Primary).into();
    pub ABT_thread_is_unnamed(thread: Thread) -> Bool = (!thread.is_named).into();
    ABT_thread_get_stacksize(thread: Thread) -> usize = thread.stack_size;
    pub ABT_thread_get_id(thread: Thread) -> u64 = thread.id();
    pub ABT_thread_get_arg(thread: Thread) -> *mut c_void = thread.argument();
    pub ABT_thread_get_thread_func(thread: Thread) -> Option<Function> = thread.function();
}

actions! {
    pub ABT_thread_set_associated_pool(thread: Thread, pool: Handle<Pool>) = thread.associate(pool.get()?)?;
    pub ABT_thread_set_arg(thread: Thread, argument: *mut c_void) = thread.argument.store(argument, Relaxed);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_equal(first: Handle<Thread>, second: Handle<Thread>, result: Out<Bool>) -> Status {
    result.set((first == second).into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_stack(thread: Handle<Thread>, bottom: Out<usize>, size: Out<usize>) -> Status {
    let stack = thread.get()?.stack();
    bottom.set_if_given(stack.bottom);
    size.set_if_given(stack.size);
    Ok(())
}
