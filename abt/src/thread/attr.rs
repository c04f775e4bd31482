//! The attributes of a new ULT.

use std::cell::Cell;
use std::ffi::c_void;

use roving_pthread::lock;
use roving_ult::ext::Stack;

use super::migrate::{Callback, CallbackFn};
use super::{Role, Thread};
use crate::ffi::{Bool, Error, Handle, Kind, Out, Status, actions, object};
use crate::runtime;

/// An `ABT_thread_attr`.
pub struct Attr {
    /// A bottom of zero asks for a stack of ours.
    pub stack: Cell<Stack>,
    pub is_migratable: Cell<bool>,
    pub callback: Cell<Option<Callback>>,
}

object!(Attr, Kind::ThreadAttr, Error::INV_THREAD_ATTR, free: ABT_thread_attr_free);

impl Attr {
    pub fn new(stack: Stack, is_migratable: bool) -> Self {
        Self { stack: stack.into(), is_migratable: is_migratable.into(), callback: None.into() }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_attr_create(attr: Out<Handle<Attr>>) -> Status {
    attr.create(|| Ok(Attr::new(Stack { bottom: 0, size: runtime::globals()?.settings.thread_stacksize }, true)))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_attr_set_stack(attr: Handle<Attr>, bottom: *mut c_void, size: usize) -> Status {
    let attr = attr.get()?;
    Error::INV_ARG.unless(bottom.addr().is_multiple_of(8))?;
    attr.stack.set(Stack { bottom: bottom.expose_provenance(), size });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_attr_get_stack(attr: Handle<Attr>, bottom: Out<usize>, size: Out<usize>) -> Status {
    let stack = attr.get()?.stack.get();
    bottom.set(stack.bottom).and(size.set(stack.size))
}

actions! {
    ABT_thread_attr_set_stacksize(attr: Attr, size: usize) = attr.stack.set(Stack { size, ..attr.stack.get() });
    ABT_thread_attr_set_migratable(attr: Attr, is_migratable: Bool) = attr.is_migratable.set(is_migratable.into());
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_attr_get_stacksize(attr: Handle<Attr>, size: Out<usize>) -> Status {
    size.set(attr.get()?.stack.get().size)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_attr_set_callback(
    attr: Handle<Attr>,
    callback: Option<CallbackFn>,
    argument: *mut c_void,
) -> Status {
    attr.get().map(|attr| attr.callback.set(callback.map(|callback| (callback, argument))))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_thread_get_attr(thread: Handle<Thread>, attr: Out<Handle<Attr>>) -> Status {
    let thread = thread.get()?;
    Error::INV_THREAD.unless(thread.role != Role::Tasklet)?;
    let callback = thread.extras_if_any().and_then(|extras| lock(extras).migration.callback);
    attr.create(|| Ok(Attr { callback: callback.into(), ..Attr::new(thread.stack(), thread.is_migratable()) }))
}
