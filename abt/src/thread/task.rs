//! The entry points for tasklets. Most are those for any unit, with another error code.

use std::ffi::{c_int, c_void};

use super::birth::{self, ABT_thread_revive};
use super::join::{ABT_thread_free, ABT_thread_join};
use super::life::ABT_thread_cancel;
use super::migrate::{ABT_thread_is_migratable, ABT_thread_set_migratable};
use super::query::*;
use super::{Birth, Function, Role, State, Thread};
use crate::caller;
use crate::ffi::{Bool, Error, Handle, Kind, Out, Status};
use crate::pool::Pool;
use crate::stream::Stream;

type Task = Handle<Thread>;

const NULL: Task = Handle::null_of(Kind::Task);

fn for_task<T>(result: Result<T, Error>) -> Result<T, Error> {
    result.map_err(|error| if error == Error::INV_THREAD { Error::INV_TASK } else { error })
}

macro_rules! as_for_threads {
    ($($name:ident($($argument:ident: $type:ty),*) = $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> Status {
            for_task($target($($argument),*))
        }
    )*};
}

as_for_threads! {
    ABT_task_revive(pool: Handle<Pool>, body: Option<Function>, argument: *mut c_void, task: Out<Task>) = ABT_thread_revive;
    ABT_task_join(task: Task) = ABT_thread_join;
    ABT_task_cancel(task: Task) = ABT_thread_cancel;
    ABT_task_get_xstream(task: Task, stream: Out<Handle<Stream>>) = ABT_thread_get_last_xstream;
    ABT_task_get_last_pool(task: Task, pool: Out<Handle<Pool>>) = ABT_thread_get_last_pool;
    ABT_task_get_last_pool_id(task: Task, id: Out<c_int>) = ABT_thread_get_last_pool_id;
    ABT_task_set_migratable(task: Task, is_migratable: Bool) = ABT_thread_set_migratable;
    ABT_task_is_migratable(task: Task, result: Out<Bool>) = ABT_thread_is_migratable;
    ABT_task_equal(first: Task, second: Task, result: Out<Bool>) = ABT_thread_equal;
    ABT_task_get_id(task: Task, id: Out<u64>) = ABT_thread_get_id;
    ABT_task_get_arg(task: Task, argument: Out<*mut c_void>) = ABT_thread_get_arg;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_create(
    pool: Handle<Pool>,
    function: Option<Function>,
    argument: *mut c_void,
    task: Out<Task>,
) -> Status {
    task.set_if_given(NULL);
    let birth = Birth { role: Role::Tasklet, function, argument, attr: None, is_named: task.is_given() };
    birth::create(birth, pool.get()?, &task)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_create_on_xstream(
    stream: Handle<Stream>,
    function: Option<Function>,
    argument: *mut c_void,
    task: Out<Task>,
) -> Status {
    task.set_if_given(NULL);
    ABT_task_create(stream.get()?.first_pool(), function, argument, task)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_free(task: Out<Task>) -> Status {
    for_task(ABT_thread_free(task.at(0)))?;
    task.set(NULL)
}

fn calling_tasklet() -> Result<&'static Thread, Error> {
    Some(caller::thread()?).filter(|caller| caller.role == Role::Tasklet).ok_or(Error::INV_TASK)
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_self(task: Out<Task>) -> Status {
    task.set(NULL)?;
    task.set(Handle::of(calling_tasklet()?))
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_self_id(id: Out<u64>) -> Status {
    id.set(calling_tasklet()?.id())
}

#[unsafe(no_mangle)]
extern "C" fn ABT_task_get_state(task: Task, state: Out<c_int>) -> Status {
    let task = task.optional().filter(|task| task.role == Role::Tasklet).ok_or(Error::INV_TASK)?;
    state.set(match task.state() {
        State::Ready => 0,
        State::Terminated => 2,
        _ => 1,
    })
}
