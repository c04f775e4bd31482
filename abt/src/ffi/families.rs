//! Families of entry points, each defined by a table. A table needs `ffi`'s types to be in scope.

/// Defines entry points that take a handle, and give one value from its object.
macro_rules! getters {
    ($($visibility:vis $name:ident($object:ident: $type:ty) -> $result:ty = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        $visibility extern "C" fn $name(handle: Handle<$type>, result: Out<$result>) -> Status {
            let $object = handle.get()?;
            result.set($value)
        }
    )*};
}

/// Defines entry points that take a handle, and do one thing to its object. They succeed unless a `?` fails.
macro_rules! actions {
    ($($visibility:vis $name:ident($object:ident: $type:ty $(, $argument:ident: $of:ty)*) = $action:expr;)*) => {$(
        #[unsafe(no_mangle)]
        $visibility extern "C" fn $name(handle: Handle<$type> $(, $argument: $of)*) -> Status {
            let $object = handle.get()?;
            $action;
            Ok(())
        }
    )*};
}

/// Lets handles name a type, as an `Object`. With `free`, it also defines the entry point that undoes `Out::create`.
macro_rules! object {
    ($type:ty, $kind:expr, $invalid:expr $(, free: $free:ident)?) => {
        impl $crate::ffi::Object for $type {
            const KIND: Kind = $kind;
            const INVALID: Error = $invalid;
        }

        $(#[unsafe(no_mangle)]
        extern "C" fn $free(handle: Out<Handle<$type>>) -> Status {
            handle.free()
        })?
    };
}

pub(crate) use {actions, getters, object};
