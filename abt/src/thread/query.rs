//! The entry points that read and set the properties of any unit.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::{Function, Role, Thread};
use crate::caller;
use crate::ffi::{Bool, Handle, Out, Status};
use crate::pool::Pool;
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

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_last_xstream(thread: Handle<Thread>, stream: Out<Handle<Stream>>) -> Status {
    stream.set(thread.get()?.last_stream())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_state(thread: Handle<Thread>, state: Out<c_int>) -> Status {
    state.set(thread.get()?.state() as c_int)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_last_pool(thread: Handle<Thread>, pool: Out<Handle<Pool>>) -> Status {
    pool.set(thread.get()?.last_pool())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_last_pool_id(thread: Handle<Thread>, id: Out<c_int>) -> Status {
    id.set(thread.get()?.last_pool().optional().map_or(-1, |pool| pool.id))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_unit(thread: Handle<Thread>, unit: Out<*mut c_void>) -> Status {
    unit.set(thread.get()?.unit())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_set_associated_pool(thread: Handle<Thread>, pool: Handle<Pool>) -> Status {
    thread.get()?.associate(pool.get()?)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_is_primary(thread: Handle<Thread>, result: Out<Bool>) -> Status {
    result.set((thread.get()?.role == Role::Primary).into())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_is_unnamed(thread: Handle<Thread>, result: Out<Bool>) -> Status {
    result.set((!thread.get()?.is_named).into())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_equal(first: Handle<Thread>, second: Handle<Thread>, result: Out<Bool>) -> Status {
    result.set((first == second).into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_stacksize(thread: Handle<Thread>, size: Out<usize>) -> Status {
    size.set(thread.get()?.stack_size)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_stack(thread: Handle<Thread>, bottom: Out<usize>, size: Out<usize>) -> Status {
    let stack = thread.get()?.stack();
    bottom.set_if_given(stack.bottom);
    size.set_if_given(stack.size);
    Ok(())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_id(thread: Handle<Thread>, id: Out<u64>) -> Status {
    id.set(thread.get()?.id())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_set_arg(thread: Handle<Thread>, argument: *mut c_void) -> Status {
    thread.get().map(|thread| thread.argument.store(argument, Relaxed))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_arg(thread: Handle<Thread>, argument: Out<*mut c_void>) -> Status {
    argument.set(thread.get()?.argument())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn ABT_thread_get_thread_func(thread: Handle<Thread>, function: Out<Option<Function>>) -> Status {
    function.set(thread.get()?.function())
}
