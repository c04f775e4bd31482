//! The entry points by which a unit asks about itself.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::query::*;
use super::{Function, Role, Thread, life};
use crate::caller;
use crate::ffi::{Bool, Handle, Out, Status};
use crate::pool::{Pool, Unit};

/// Defines each entry point as another that is applied to the caller, as `caller::$who` finds it. Where a value follows
/// `else`, that is the result if the call fails.
macro_rules! on_caller {
    ($($name:ident($argument:ident: $type:ty) = $target:ident($who:ident) $(else $default:expr)?;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($argument: $type) -> Status {
            $($argument.set($default)?;)?
            $target(Handle::of(caller::$who()?), $argument)
        }
    )*};
}

on_caller! {
    ABT_thread_self(thread: Out<Handle<Thread>>) = give(ult) else Handle::NULL;
    ABT_thread_self_id(id: Out<u64>) = ABT_thread_get_id(ult);
    ABT_self_get_thread(thread: Out<Handle<Thread>>) = give(thread);
    ABT_self_get_thread_id(id: Out<u64>) = ABT_thread_get_id(thread);
    ABT_self_get_type(kind: Out<c_int>) = give_type(thread) else FOREIGN;
    ABT_self_is_primary(result: Out<Bool>) = ABT_thread_is_primary(ult) else false.into();
    ABT_self_is_unnamed(result: Out<Bool>) = ABT_thread_is_unnamed(thread);
    ABT_self_get_last_pool(pool: Out<Handle<Pool>>) = ABT_thread_get_last_pool(thread);
    ABT_self_get_last_pool_id(id: Out<c_int>) = ABT_thread_get_last_pool_id(thread) else -1;
    ABT_self_set_associated_pool(pool: Handle<Pool>) = ABT_thread_set_associated_pool(thread);
    ABT_self_get_unit(unit: Out<Unit>) = ABT_thread_get_unit(thread);
    ABT_self_set_arg(argument: *mut c_void) = ABT_thread_set_arg(thread);
    ABT_self_get_arg(argument: Out<*mut c_void>) = ABT_thread_get_arg(thread) else ptr::null_mut();
    ABT_self_get_thread_func(function: Out<Option<Function>>) = ABT_thread_get_thread_func(thread);
}

/// `ABT_UNIT_TYPE_EXT`.
const FOREIGN: c_int = 3;

fn give(thread: Handle<Thread>, result: Out<Handle<Thread>>) -> Status {
    result.set(thread)
}

fn give_type(thread: Handle<Thread>, kind: Out<c_int>) -> Status {
    kind.set((thread.get()?.role == Role::Tasklet).into())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_self_exit() -> Status {
    life::ABT_thread_exit()
}
