//! Scheduler and pool configurations: tables of typed values under integer keys.

mod variadic;

use std::ffi::{c_double, c_int, c_void};

use roving_sync::Mutex;

use crate::ffi::{Error, Handle, Kind, Out, Status, actions, object};

const INT: c_int = 0;
const DOUBLE: c_int = 1;
const POINTER: c_int = 2;

/// An `ABT_sched_config_var` or an `ABT_pool_config_var`.
#[repr(C)]
struct Variable {
    key: c_int,
    value_type: c_int,
}

#[unsafe(export_name = "ABT_sched_config_var_end")]
static SCHED_END: Variable = Variable { key: -1, value_type: INT };
#[unsafe(export_name = "ABT_sched_config_access")]
static SCHED_ACCESS: Variable = Variable { key: -2, value_type: INT };
#[unsafe(export_name = "ABT_sched_config_automatic")]
static SCHED_AUTOMATIC: Variable = Variable { key: -3, value_type: INT };
#[unsafe(export_name = "ABT_sched_basic_freq")]
static SCHED_FREQUENCY: Variable = Variable { key: -4, value_type: INT };
#[unsafe(export_name = "ABT_pool_config_automatic")]
static POOL_AUTOMATIC: Variable = Variable { key: -2, value_type: INT };

#[derive(Clone, Copy)]
enum Value {
    Int(c_int),
    Double(c_double),
    Pointer(*mut c_void),
}

/// The entries of one configuration. There are seldom more than two.
#[derive(Default)]
struct Table(Mutex<Vec<(c_int, Value)>>);

impl Table {
    fn find(&self, key: c_int) -> Option<Value> {
        self.0.lock().iter().find(|entry| entry.0 == key).map(|entry| entry.1)
    }

    fn int(&self, variable: &Variable) -> Option<c_int> {
        match self.find(variable.key)? {
            Value::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Sets an entry, or removes it if there is no value.
    fn set(&self, key: c_int, value_type: c_int, value: Out<u8>) -> Status {
        let value = match value_type {
            _ if !value.is_given() => None,
            INT => Some(Value::Int(value.cast().get()?)),
            DOUBLE => Some(Value::Double(value.cast().get()?)),
            POINTER => Some(Value::Pointer(value.cast().get()?)),
            _ => return Err(Error::INV_ARG),
        };
        let mut entries = self.0.lock();
        entries.try_reserve(1).map_err(|_| Error::MEM)?;
        entries.retain(|entry| entry.0 != key);
        entries.extend(value.map(|value| (key, value)));
        Ok(())
    }

    fn get(&self, key: c_int, value_type: Out<c_int>, value: Out<u8>) -> Status {
        fn give<T: Copy>(out: Out<u8>, value: T, value_type: c_int) -> c_int {
            out.cast().set_if_given(value);
            value_type
        }
        value_type.set_if_given(match self.find(key).ok_or(Error::INV_ARG)? {
            Value::Int(found) => give(value, found, INT),
            Value::Double(found) => give(value, found, DOUBLE),
            Value::Pointer(found) => give(value, found, POINTER),
        });
        Ok(())
    }
}

/// An `ABT_sched_config`. `variadic.c` makes it as a [`PoolConfig`], so the two must have the same layout.
#[repr(transparent)]
pub struct SchedConfig(Table);

object!(SchedConfig, Kind::SchedConfig, Error::INV_SCHED_CONFIG, free: ABT_sched_config_free);

impl SchedConfig {
    /// Whether the scheduler is freed with whatever runs it, if that was set.
    pub fn automatic(&self) -> Option<bool> {
        self.0.int(&SCHED_AUTOMATIC).map(|value| value != 0)
    }

    /// How many units a predefined scheduler runs between checks for events, if that was set.
    pub fn event_frequency(&self) -> Option<c_int> {
        self.0.int(&SCHED_FREQUENCY)
    }
}

/// An `ABT_pool_config`.
#[repr(transparent)]
pub struct PoolConfig(Table);

object!(PoolConfig, Kind::PoolConfig, Error::INV_POOL_CONFIG, free: ABT_pool_config_free);

impl PoolConfig {
    /// Whether the pool is freed with its last scheduler, if that was set.
    pub fn automatic(&self) -> Option<bool> {
        self.0.int(&POOL_AUTOMATIC).map(|value| value != 0)
    }
}

actions! {
    ABT_sched_config_set(config: SchedConfig, key: c_int, kind: c_int, value: Out<u8>) =
        config.0.set(key, kind, value)?;
    ABT_sched_config_get(config: SchedConfig, key: c_int, kind: Out<c_int>, value: Out<u8>) =
        config.0.get(key, kind, value)?;
    ABT_pool_config_set(config: PoolConfig, key: c_int, kind: c_int, value: Out<u8>) =
        config.0.set(key, kind, value)?;
    ABT_pool_config_get(config: PoolConfig, key: c_int, kind: Out<c_int>, value: Out<u8>) =
        config.0.get(key, kind, value)?;
}

#[unsafe(no_mangle)]
extern "C" fn ABT_pool_config_create(config: Out<Handle<PoolConfig>>) -> Status {
    config.create(|| Ok(PoolConfig(Table::default())))
}
