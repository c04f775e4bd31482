//! Gives spawned ranks the interposer. They get the launcher's environment, and not this rank's.
//!
//! Each command is started through a shell that adds to its environment. No info key would do: MPICH has none, and
//! Open MPI's holds 255 bytes.

use std::env;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{ptr, slice};

use mpi::ffi::{self, MPI_Comm, MPI_Info};
use roving_mpi::reason::Reason;
use roving_mpi::watch::{self, Origin};
use roving_mpi::{raw, reason, stock};

use crate::naming::making;
use crate::{entry, method};

const SHELL: &CStr = c"/bin/sh";

entry!(MPI_Comm_spawn PMPI_Comm_spawn(
    program: *const c_char, arguments: *mut *mut c_char, ranks: c_int, info: MPI_Info, root: c_int, comm: MPI_Comm,
    made: *mut MPI_Comm, codes: *mut c_int
) => {
    let mut command = Command::as_given(program, arguments);
    if is_root(root, comm) {
        command.wrap(info);
    }
    let (program, arguments) = (command.program, command.arguments);
    offloaded(reason!("MPI_Comm_spawn", all of comm), made, || {
        stock!(PMPI_Comm_spawn(program, arguments, ranks, info, root, comm, made, codes))
    })
});

entry!(MPI_Comm_spawn_multiple PMPI_Comm_spawn_multiple(
    count: c_int, programs: *mut *mut c_char, lists: *mut *mut *mut c_char, ranks: *const c_int, infos: *const MPI_Info,
    root: c_int, comm: MPI_Comm, made: *mut MPI_Comm, codes: *mut c_int
) => {
    let spawn = |programs, lists| offloaded(reason!("MPI_Comm_spawn_multiple", all of comm), made, || {
        stock!(PMPI_Comm_spawn_multiple(count, programs, lists, ranks, infos, root, comm, made, codes))
    });
    if count <= 0 || programs.is_null() || infos.is_null() || !is_root(root, comm) {
        return spawn(programs, lists);
    }
    let (mut commands, mut no_arguments) = (Vec::new(), ptr::null_mut());
    for (index, &info) in slice::from_raw_parts(infos, count as usize).iter().enumerate() {
        let arguments = if lists.is_null() { &raw mut no_arguments } else { *lists.add(index) };
        let mut command = Command::as_given(*programs.add(index), arguments);
        command.wrap(info);
        commands.push(command);
    }
    let (mut programs, mut lists): (Vec<_>, Vec<_>) =
        commands.iter().map(|command| (command.program.cast_mut(), command.arguments)).unzip();
    spawn(programs.as_mut_ptr(), lists.as_mut_ptr())
});

unsafe fn offloaded(call: Reason, made: *mut MPI_Comm, stock: impl Fn() -> c_int) -> c_int {
    let origin = Origin::child_of(reason::parts(call.details).2, call.kind.name);
    watch::note_collective(&call);
    // SAFETY: it is the caller's call.
    unsafe { making(origin, made, true, || method::route(&stock, || call, |call| method::offloaded(call, &stock))) }
}

/// Only the root's command means anything. A null handle is left for the call itself to refuse.
unsafe fn is_root(root: c_int, comm: MPI_Comm) -> bool {
    let mut rank = 0;
    // SAFETY: it is the caller's communicator.
    comm != raw::comm_null() && method::at_once(|| unsafe { ffi::PMPI_Comm_rank(comm, &mut rank) }) == 0 && rank == root
}

/// A program and its arguments, as MPI takes them.
struct Command {
    program: *const c_char,
    arguments: *mut *mut c_char,
    /// What those point to, once it is wrapped.
    words: Vec<CString>,
    list: Vec<*mut c_char>,
}

impl Command {
    fn as_given(program: *const c_char, arguments: *mut *mut c_char) -> Self {
        Self { program, arguments, words: Vec::new(), list: Vec::new() }
    }

    /// Puts the shell in front. A program that is not found is left as it is, so that MPI reports that in its own way.
    unsafe fn wrap(&mut self, info: MPI_Info) {
        if self.program.is_null() {
            return;
        }
        // SAFETY: the program is a C string, and the arguments are null or end with a null.
        unsafe {
            let program = OsStr::from_bytes(CStr::from_ptr(self.program).to_bytes());
            let Some(path) = locate(program, info) else {
                return eprintln!(
                    "roving: warning: {program:?} is spawned without the interposer, since this rank finds no such \
                     program; if only other nodes have it, spawn `roving`, with `run` and the program as arguments"
                );
            };
            let words = shell_words().into_iter().chain([path.into_os_string().into_vec()]);
            self.words = words.filter_map(|word| CString::new(word).ok()).collect();
            self.list = self.words.iter().map(|word| word.as_ptr().cast_mut()).collect();
            if !self.arguments.is_null() {
                self.list.extend((0..).map(|index| *self.arguments.add(index)).take_while(|word| !word.is_null()));
            }
        }
        self.list.push(ptr::null_mut());
        (self.program, self.arguments) = (SHELL.as_ptr(), self.list.as_mut_ptr());
    }
}

/// The shell's arguments, up to the program. Values are arguments of their own, so that none is read as a command.
fn shell_words() -> Vec<Vec<u8>> {
    let (mut script, mut values) = (String::new(), Vec::new());
    for name in ["ROVING_EVERY_RANK", "ROVING_COLLECTIVES"] {
        if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
            script += &format!("export {name}=\"$1\"; shift; ");
            values.push(value.into_vec());
        }
    }
    // The `roving` command appends to these lists, and only its part is passed on.
    let is_interposer = |path: &Path| path.ends_with("libroving_pmpi.so");
    let list = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let preloads = Vec::from_iter(list("LD_PRELOAD").into_iter().skip_while(|path| !is_interposer(path)));
    let own_folder = preloads.first().and_then(|interposer| interposer.ancestors().nth(3));
    let folders = Vec::from_iter(list("LD_LIBRARY_PATH").pop().filter(|last| Some(&**last) == own_folder));
    for (name, paths) in [("LD_PRELOAD", &preloads), ("LD_LIBRARY_PATH", &folders)] {
        if let Some(value) = env::join_paths(paths).ok().filter(|value| !value.is_empty()) {
            script += &format!("export {name}=\"${{{name}:+${name}:}}$1\"; shift; ");
            values.push(value.into_vec());
        }
    }
    script += "exec \"$@\"";
    [b"-c".to_vec(), script.into_bytes(), b"sh".to_vec()].into_iter().chain(values).collect()
}

/// Finds a program as the launchers do: by the info's `path`, then `PATH`, and then in the new ranks' folder.
unsafe fn locate(program: &OsStr, info: MPI_Info) -> Option<PathBuf> {
    // SAFETY: it is the caller's info.
    let [own_path, folder] = [c"path", c"wdir"].map(|key| unsafe { hint(info, key) });
    let searched = env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'));
    let lists = own_path.iter().map(|path| path.as_os_str()).chain(searched.as_deref());
    let (folder, places) = (folder.unwrap_or_default(), lists.flat_map(env::split_paths).chain([PathBuf::new()]));
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::path::absolute(places.map(|place| folder.join(place).join(program)).find(is_program)?).ok()
}

unsafe fn hint(info: MPI_Info, key: &CStr) -> Option<PathBuf> {
    let (mut text, mut is_set) = ([0_u8; ffi::MPI_MAX_INFO_VAL as usize + 1], 0);
    if info != raw::info_null() {
        let (room, place) = (ffi::MPI_MAX_INFO_VAL as c_int, text.as_mut_ptr().cast());
        // SAFETY: the text has room for that much, and a NUL.
        method::at_once(|| unsafe { ffi::PMPI_Info_get(info, key.as_ptr(), room, place, &mut is_set) });
    }
    let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| is_set != 0)?;
    Some(OsStr::from_bytes(text.to_bytes()).into())
}
